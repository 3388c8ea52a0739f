
const edgeWatcher = new ResizeObserver((entries) => entries.forEach((entry) => drawEdges(entry.target)));

/** Observing a graph draws it at once, and again whenever its size changes. */
function watchEdges() {
  edgeWatcher.disconnect();
  for (const graph of document.querySelectorAll(".graph")) edgeWatcher.observe(graph);
}

function drawEdges(graph) {
  const canvas = graph.parentElement;
  if (canvas.matches(".canvas") && canvas.clientWidth && !canvas.wasCentred) {
    canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
    canvas.wasCentred = true;
  }
  const origin = graph.getBoundingClientRect();
  const places = {};
  for (const element of graph.querySelectorAll(":scope > .layer > [data-at]")) {
    const box = element.getBoundingClientRect();
    const layer = element.parentElement.getBoundingClientRect();
    const ends = element.parentElement.matches(".wrapped") ? layer : box;
    places[element.dataset.at] = {
      x: box.left + box.width / 2 - origin.left,
      top: ends.top - origin.top,
      bottom: ends.bottom - origin.top,
      layerTop: layer.top - origin.top,
      layerBottom: layer.bottom - origin.top,
      state: element.classList[1],
    };
  }
  const edges = JSON.parse(graph.dataset.edges);
  graph.querySelector("svg").replaceChildren(...edges.map((edge) => edgePath(edge.map((at) => places[at]))));
}

/** Straight down within a layer, and curved only in the gaps between layers, where no box is. */
function edgePath(stops) {
  const [source, target] = [stops[0], stops.at(-1)];
  let steps = `M${source.x},${source.bottom}`;
  stops.slice(1).forEach((to, index) => {
    const from = stops[index];
    const [start, end] = [from.layerBottom, to.layerTop - 6];
    const middle = (start + end) / 2;
    steps += `V${start}C${from.x},${middle + 4} ${to.x},${middle - 4} ${to.x},${end}`;
  });
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  path.setAttribute("d", `${steps}V${target.top - 1}m-3.5,-4l3.5,4l3.5,-4`);
  path.setAttribute("class", `to-${target.state}`);
  return path;
}
