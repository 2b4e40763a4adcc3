// Handles mouse, touch and keyboard input on the map.
const HIT_RADIUS_PIXELS = 14;
const PAN_STEP_PIXELS = 60;
const ZOOM_STEP = 1.5;
const pointerPositions = new Map(); // It maps the id of each pressed pointer to [x, y].
let dragDistance = 0;

// Dispatches a "pick" event whose `detail` is the row of the label at (x, y), or else of the
// nearest dot within `radius`, or else NO_ROW.
function pickWord(x, y, radius) {
  const label = drawnLabels.find(
    ({ left, top, width, height }) => x >= left && x <= left + width && y >= top && y <= top + height,
  );
  const computeDistance = (row) => Math.hypot(getScreenX(row) - x, getScreenY(row) - y);
  const closestRow = findClosestRow(getDrawnRows(), computeDistance);
  const row = label?.row ?? (computeDistance(closestRow) < radius ? closestRow : NO_ROW);
  canvas.dispatchEvent(new CustomEvent("pick", { detail: row }));
}

// Runs `action`, keeps at least one dot in view, and redraws the map.
function applyMapAction(action) {
  action();
  ensureAnyRowVisible(getDrawnRows());
  requestRedraw();
}

canvas.onpointerdown = (event) => {
  // Only the primary button drags, because a context menu suppresses the pointerup event.
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId);
  dragDistance = pointerPositions.size ? Infinity : 0; // A multi-touch gesture is never a click.
  pointerPositions.set(event.pointerId, [event.offsetX, event.offsetY]);
};
canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
  if (!pointerPositions.has(pointerId)) return;
  const [previousX, previousY] = pointerPositions.get(pointerId);
  const otherPosition = [...pointerPositions].find(([id]) => id !== pointerId)?.[1];
  pointerPositions.set(pointerId, [x, y]);
  dragDistance += Math.hypot(x - previousX, y - previousY);
  if (otherPosition) {
    // A pinch zooms about the other pointer, by the ratio of the distances between the two.
    const [otherX, otherY] = otherPosition;
    const previousDistance = Math.hypot(previousX - otherX, previousY - otherY) || 1;
    zoomMap(Math.hypot(x - otherX, y - otherY) / previousDistance, otherX, otherY);
  } else {
    panMap(x - previousX, y - previousY);
  }
  requestRedraw();
};
// A dot is moved back into view only on release, so that a drag can cross an empty region.
canvas.onpointerup = canvas.onpointercancel = (event) => applyMapAction(() => pointerPositions.delete(event.pointerId));
canvas.onclick = (event) => {
  if (dragDistance < CLICK_TOLERANCE_PIXELS && !detectSecondClick(event)) {
    pickWord(event.offsetX, event.offsetY, HIT_RADIUS_PIXELS);
  }
};
canvas.onwheel = (event) => {
  event.preventDefault();
  const sensitivity = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 0.002 : 0.05;
  applyMapAction(() => zoomMap(Math.exp(-event.deltaY * sensitivity), event.offsetX, event.offsetY));
};

const zoomIn = () => zoomMap(ZOOM_STEP);
const zoomOut = () => zoomMap(1 / ZOOM_STEP);
const MAP_ACTION_BY_KEY = {
  ArrowLeft: () => panMap(PAN_STEP_PIXELS, 0),
  ArrowRight: () => panMap(-PAN_STEP_PIXELS, 0),
  ArrowUp: () => panMap(0, PAN_STEP_PIXELS),
  ArrowDown: () => panMap(0, -PAN_STEP_PIXELS),
  "+": zoomIn,
  "=": zoomIn,
  "-": zoomOut,
  0: resetViewport,
  Enter: () => pickWord(viewport.width / 2, viewport.height / 2, Infinity),
};
canvas.onkeydown = (event) => {
  if (!Object.hasOwn(MAP_ACTION_BY_KEY, event.key) || !shouldHandleKey(event)) return;
  event.preventDefault();
  applyMapAction(MAP_ACTION_BY_KEY[event.key]);
};
getElement("zoom-in").onclick = () => applyMapAction(zoomIn);
getElement("zoom-out").onclick = () => applyMapAction(zoomOut);
getElement("reset").onclick = () => applyMapAction(resetViewport);
