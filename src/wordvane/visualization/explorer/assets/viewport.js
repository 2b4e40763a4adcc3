// Pans and zooms the visible part of the map. `points`, `viewport.x` and `viewport.y` are in map
// coordinates, from -1 to 1. All other positions and lengths are in CSS pixels.
const canvas = getElement("map");
const viewport = { x: 0, y: 0, zoom: 1, width: 0, height: 0 };
const MARGIN = { side: 45, top: 75, bottom: 30 }; // The top margin leaves room for the zoom buttons.
const MAX_FIT_ZOOM = Math.max(1, Math.sqrt(mappedCount) / 3);
const mappedRows = Array.from({ length: mappedCount }, (_, row) => row);

const clamp = (value, min, max) => Math.min(max, Math.max(min, value));
const getPixelsPerUnit = () => viewport.zoom * 0.46 * Math.min(viewport.width, viewport.height);
const getScreenX = (row) => viewport.width / 2 + (points[2 * row] - viewport.x) * getPixelsPerUnit();
const getScreenY = (row) => viewport.height / 2 - (points[2 * row + 1] - viewport.y) * getPixelsPerUnit();

function isInViewport(row) {
  const x = getScreenX(row);
  const y = getScreenY(row);
  return x >= 0 && y >= 0 && x < viewport.width && y < viewport.height;
}

function updateViewportSize() {
  viewport.width = canvas.clientWidth || 1;
  viewport.height = canvas.clientHeight || 1;
}

// Moves the map right by `deltaX` pixels and down by `deltaY` pixels.
function translateMap(deltaX, deltaY) {
  viewport.x -= deltaX / getPixelsPerUnit();
  viewport.y += deltaY / getPixelsPerUnit();
}

// Translates the map, but keeps the viewport's centre within the map's bounds.
function panMap(deltaX, deltaY) {
  translateMap(deltaX, deltaY);
  viewport.x = clamp(viewport.x, -1, 1);
  viewport.y = clamp(viewport.y, -1, 1);
}

// Multiplies the zoom by `factor`, and keeps the screen position (x, y) fixed.
function zoomMap(factor, x = viewport.width / 2, y = viewport.height / 2) {
  const offsetX = x - viewport.width / 2;
  const offsetY = y - viewport.height / 2;
  translateMap(-offsetX, -offsetY);
  viewport.zoom = clamp(viewport.zoom * factor, 0.5, 2000);
  panMap(offsetX, offsetY);
}

const resetViewport = () => Object.assign(viewport, { x: 0, y: 0, zoom: 1 });

// Returns the smallest [deltaX, deltaY] that moves a word inside the viewport's margins.
function computeTranslationIntoView(row) {
  const x = getScreenX(row);
  const y = getScreenY(row);
  return [
    clamp(x, MARGIN.side, viewport.width - MARGIN.side) - x,
    clamp(y, MARGIN.top, viewport.height - MARGIN.bottom) - y,
  ];
}

const computeDistanceFromView = (row) => Math.hypot(...computeTranslationIntoView(row));

function findClosestRow(rows, computeDistance) {
  const distances = rows.map(computeDistance);
  return rows[distances.indexOf(distances.reduce((a, b) => Math.min(a, b)))];
}

// Translates the map so that at least one of `rows` is visible. The bounds in `panMap` do not
// ensure this, because a map has empty regions.
function ensureAnyRowVisible(rows) {
  translateMap(...computeTranslationIntoView(findClosestRow(rows, computeDistanceFromView)));
}

// Centres the viewport on the bounding box of `rows`, and zooms to fit it, up to MAX_FIT_ZOOM.
function fitViewport(rows) {
  const [[left, right], [bottom, top]] = [0, 1].map((axis) => {
    const coordinates = rows.map((row) => points[2 * row + axis]);
    return [Math.min(...coordinates), Math.max(...coordinates)];
  });
  const scaleX = Math.max(1, 0.85 * (viewport.width - 2 * MARGIN.side)) / (right - left);
  const scaleY = Math.max(1, 0.9 * (viewport.height - MARGIN.top - MARGIN.bottom)) / (top - bottom);
  viewport.zoom = Math.min(MAX_FIT_ZOOM, (Math.min(scaleX, scaleY) * viewport.zoom) / getPixelsPerUnit());
  viewport.x = (left + right) / 2;
  viewport.y = (bottom + top) / 2;
  translateMap(0, (MARGIN.top - MARGIN.bottom) / 2);
}
