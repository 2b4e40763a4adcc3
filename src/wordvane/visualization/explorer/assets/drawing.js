// Draws the map's dots and labels on the canvas.
let drawnLabels = []; // These are the labels of the last frame, for hit testing.
let isRedrawPending = false;

function requestRedraw() {
  if (!isRedrawPending) requestAnimationFrame(drawMap);
  isRedrawPending = true;
}

function drawMap() {
  isRedrawPending = false;
  const width = Math.round(viewport.width * devicePixelRatio);
  const height = Math.round(viewport.height * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.textBaseline = "middle";
  const theme = readTheme();
  context.fillStyle = theme.background;
  context.fillRect(0, 0, viewport.width + 1, viewport.height + 1);
  const visibleRows = mappedRows.filter(isInViewport);
  const highlightedRows = getHighlightedRows().filter(isInViewport);
  const [highlightedLabels, grid] = fitHighlightedLabels(highlightedRows);
  const plainLabels = placePlainLabels(visibleRows, highlightedRows, grid);
  drawnLabels = [...highlightedLabels, ...plainLabels];
  drawDots(visibleRows, theme);
  drawPlainLabels(plainLabels, theme);
  drawHighlights(highlightedRows, highlightedLabels, theme);
}

// Returns the colours of the current light or dark scheme, from the CSS custom properties.
function readTheme() {
  const style = getComputedStyle(canvas);
  const readProperty = (name) => style.getPropertyValue(`--${name}`);
  const [background, foreground, accent, answer] = ["background", "foreground", "accent", "answer"].map(readProperty);
  const clusterColours = pageData.clusterHues.map((hue) => `oklch(${readProperty("cluster-lightness")} 0.13 ${hue})`);
  return { background, foreground, accent, answer, clusterColours };
}

function drawDots(rows, theme) {
  const radius = rows.length > 2000 ? 1.2 : 2;
  context.globalAlpha = getHighlightedRows().length ? 0.3 : 0.55;
  // Setting `fillStyle` is slower than drawing a dot, so the dots are drawn cluster by cluster.
  theme.clusterColours.forEach((colour, cluster) => {
    context.fillStyle = colour;
    for (const row of rows) {
      if (clusters[row] === cluster) {
        context.fillRect(getScreenX(row) - radius, getScreenY(row) - radius, 2 * radius, 2 * radius);
      }
    }
  });
  context.globalAlpha = 1;
}

const fillBox = ({ left, top, width, height }) => context.fillRect(left, top, width, height);

function drawPlainLabels(labels, theme) {
  setFont(FONTS.plain);
  context.fillStyle = theme.background;
  labels.forEach(fillBox);
  theme.clusterColours.forEach((colour, cluster) => {
    context.fillStyle = colour;
    for (const { row, left, top, height } of labels) {
      if (clusters[row] === cluster) context.fillText(getLabelText(row), left + 1, top + height / 2);
    }
  });
}

function getHighlightColour(row, theme) {
  if (isSelected(row)) return theme.accent;
  return highlights.answers.includes(row) ? theme.answer : theme.foreground;
}

// Draws the leader lines, dots and labels of highlighted words. An approximate position is hollow.
function drawHighlights(rows, labels, theme) {
  context.strokeStyle = theme.foreground;
  context.lineWidth = 1;
  context.beginPath();
  for (const [startX, startY, endX, endY] of labels.map(computeLeaderLine)) {
    context.moveTo(startX, startY);
    context.lineTo(endX, endY);
  }
  context.stroke();
  context.lineWidth = 1.5;
  // The reverse order puts the selected word's dot on top.
  for (const row of rows.toReversed()) {
    const colour = getHighlightColour(row, theme);
    context.strokeStyle = colour;
    context.fillStyle = hasApproximatePosition(row) ? theme.background : colour;
    context.beginPath();
    context.arc(getScreenX(row), getScreenY(row), 3.5, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
  for (const label of labels) {
    setFont(getHighlightFont(label.row));
    context.fillStyle = getHighlightColour(label.row, theme);
    fillBox(label);
    context.fillStyle = theme.background;
    context.fillText(label.text, label.left + 4, label.top + label.height / 2 + 1);
  }
}

updateViewportSize();
new ResizeObserver(() => {
  updateViewportSize();
  revealLatestHighlights(true);
}).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").onchange = requestRedraw;
