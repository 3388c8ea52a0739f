nodes: [{id: gate, approval: {message: 'Good?', capture_response: true}}]
