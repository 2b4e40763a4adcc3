// Tracks the highlighted rows. `selection` is the selected word followed by its neighbours, and
// `answers` is the result of the analogy.
const highlights = { selection: [], answers: [] };
let latestHighlights = []; // The viewport is fitted to the group that changed last.

const getHighlightedRows = () => [...new Set([...highlights.selection, ...highlights.answers])];
const getDrawnRows = () => [...getHighlightedRows(), ...mappedRows];
const isSelected = (row) => row === highlights.selection[0];

// Fits the viewport to `latestHighlights`, unless `canKeepViewport` is set and all are in view.
function revealLatestHighlights(canKeepViewport) {
  if (latestHighlights.length && (!canKeepViewport || latestHighlights.some(computeDistanceFromView))) {
    fitViewport(latestHighlights);
  }
  requestRedraw();
}

function setHighlights(groupName, rows, canKeepViewport = false) {
  highlights[groupName] = latestHighlights = rows;
  revealLatestHighlights(canKeepViewport);
}
