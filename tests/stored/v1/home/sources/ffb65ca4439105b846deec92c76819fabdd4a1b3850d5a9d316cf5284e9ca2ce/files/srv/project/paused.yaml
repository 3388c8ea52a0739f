nodes:
  - {id: draft, prompt: Write a draft.}
  - {id: review, depends_on: [draft], workflow: review}
  - {id: finish, depends_on: [review], prompt: 'Apply: $review.output'}
