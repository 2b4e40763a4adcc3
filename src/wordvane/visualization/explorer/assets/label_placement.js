// Places labels greedily and without overlaps: highlighted words first, then by word frequency.
// A box is { left, top, width, height } in CSS pixels. A label is a box with a `row`.
const FONTS = {
  plain: { weight: 400, size: 13 },
  highlighted: { weight: 700, size: 14 },
  selected: { weight: 700, size: 17 },
};
const GRID_CELL_PIXELS = 4;
const MAX_LABEL_CHARACTERS = 32;
// These are the maximum widths to try for highlighted labels, as fractions of the map's width.
const LABEL_WIDTH_FRACTIONS = [0.6, 0.4, 0.28, 0.18];
// With fewer visible dots than this, a plain label may go on any side of its dot, not only the right.
const SPARSE_DOT_COUNT = 400;
// A direction is [x, y] from a dot to its label. Directions are tried in order.
const AXIS_DIRECTIONS = [[1, 0], [-1, 0], [0, -1], [0, 1]];
const ALL_DIRECTIONS = [...AXIS_DIRECTIONS, [1, -1], [-1, -1], [1, 1], [-1, 1], [1, -0.5], [-1, -0.5], [1, 0.5], [-1, 0.5]];
// These are the distances to try between a dot and its highlighted label.
const HIGHLIGHT_GAPS = Array.from({ length: 30 }, (_, index) => 8 + 10 * index);
const context = canvas.getContext("2d", { alpha: false });
const plainLabelWidthCache = new Float32Array(mappedCount);

// Records which cells of the canvas are covered by the zoom buttons or by a label.
class OccupancyGrid {
  columnCount = Math.ceil(viewport.width / GRID_CELL_PIXELS) + 1;
  cells = new Uint8Array(this.columnCount * (Math.ceil(viewport.height / GRID_CELL_PIXELS) + 1));

  constructor() {
    const { offsetLeft: left, offsetTop: top, offsetWidth: width, offsetHeight: height } = getElement("zoom-controls");
    this.reserveBox({ left, top, width, height }, 4);
  }

  // Returns whether a box is inside the canvas and covers no reserved cell.
  isFree({ left, top, width, height }) {
    if (left < 0 || top < 0 || left + width > viewport.width || top + height > viewport.height) return false;
    for (let y = Math.floor(top / GRID_CELL_PIXELS); y <= (top + height) / GRID_CELL_PIXELS; y++) {
      for (let x = Math.floor(left / GRID_CELL_PIXELS); x <= (left + width) / GRID_CELL_PIXELS; x++) {
        if (this.cells[y * this.columnCount + x]) return false;
      }
    }
    return true;
  }

  reserveBox({ left, top, width, height }, padding = 0) {
    const [firstColumn, lastColumn] = [left - padding, left + width + padding].map((x) =>
      clamp(Math.floor(x / GRID_CELL_PIXELS), 0, this.columnCount - 1),
    );
    const firstY = Math.max(0, Math.floor((top - padding) / GRID_CELL_PIXELS));
    for (let y = firstY; y <= (top + height + padding) / GRID_CELL_PIXELS; y++) {
      this.cells.fill(1, y * this.columnCount + firstColumn, y * this.columnCount + lastColumn + 1);
    }
  }

  reserveLine([startX, startY, endX, endY]) {
    const stepCount = Math.ceil(Math.hypot(endX - startX, endY - startY) / GRID_CELL_PIXELS);
    for (let step = 0; step < stepCount; step++) {
      const left = startX + ((endX - startX) * step) / stepCount;
      const top = startY + ((endY - startY) * step) / stepCount;
      this.reserveBox({ left, top, width: 0, height: 0 });
    }
  }
}

// Returns a word's caption, truncated to MAX_LABEL_CHARACTERS code points.
function getLabelText(row) {
  const characters = [...getCaption(row)];
  if (characters.length <= MAX_LABEL_CHARACTERS) return getCaption(row);
  return `${characters.slice(0, MAX_LABEL_CHARACTERS - 1).join("")}…`;
}

function truncateToWidth(text, maxWidth) {
  const characters = [...text];
  while (characters.length > 2 && context.measureText(characters.join("")).width > maxWidth) {
    characters.splice(-2, 2, "…");
  }
  return characters.join("");
}

function setFont({ weight, size }) {
  context.font = `${weight} ${size}px system-ui, sans-serif`;
}

const getHighlightFont = (row) => (isSelected(row) ? FONTS.selected : FONTS.highlighted);

// Returns a label that is `gap` pixels from the word's dot, in the given direction.
function createLabel(row, width, height, [directionX, directionY], gap) {
  const left = getScreenX(row) + directionX * (gap + width / 2) - width / 2;
  const top = getScreenY(row) + directionY * (gap + height / 2) - height / 2;
  return { row, left, top, width, height };
}

// Returns the line [startX, startY, endX, endY] from a word's dot to the nearest point of its label.
function computeLeaderLine({ row, left, top, width, height }) {
  const x = getScreenX(row);
  const y = getScreenY(row);
  return [x, y, clamp(x, left, left + width), clamp(y, top, top + height)];
}

// Returns [labels, grid]. It retries with narrower labels until every row has one.
function fitHighlightedLabels(rows) {
  for (const fraction of LABEL_WIDTH_FRACTIONS) {
    const grid = new OccupancyGrid();
    const labels = placeHighlightedLabels(rows, grid, fraction * viewport.width);
    if (labels.length === rows.length || fraction === LABEL_WIDTH_FRACTIONS.at(-1)) return [labels, grid];
  }
}

// Gives each row the free position nearest to its dot, and omits a row that has none.
function placeHighlightedLabels(rows, grid, maxWidth) {
  // Reserve the dots first, so that no label covers them.
  for (const row of rows) grid.reserveBox(createLabel(row, 6, 6, [0, 0], 0));
  return rows.flatMap((row) => {
    const font = getHighlightFont(row);
    setFont(font);
    const text = truncateToWidth(getLabelText(row), maxWidth);
    const width = context.measureText(text).width + 8;
    const height = font.size + 4;
    const label = HIGHLIGHT_GAPS
      .flatMap((gap) => ALL_DIRECTIONS.map((direction) => createLabel(row, width, height, direction, gap)))
      .map((candidate) => ({ ...candidate, text, left: clamp(candidate.left, 0, viewport.width - width) }))
      .find((candidate) => grid.isFree(candidate));
    if (!label) return [];
    grid.reserveBox(label);
    grid.reserveLine(computeLeaderLine(label));
    return [label];
  });
}

// Returns labels for the visible words that are not highlighted and have room beside their dots.
function placePlainLabels(visibleRows, highlightedRows, grid) {
  setFont(FONTS.plain);
  const height = FONTS.plain.size + 1;
  const isSparse = visibleRows.length < SPARSE_DOT_COUNT;
  const directions = isSparse ? AXIS_DIRECTIONS : AXIS_DIRECTIONS.slice(0, 1);
  const padding = isSparse ? 1 : 6;
  const labels = [];
  for (const row of visibleRows) {
    if (highlightedRows.includes(row)) continue;
    const freeDirection = directions.find((direction) => {
      // `measureText` is slow, so first reject the many words without room for one character.
      if (!grid.isFree(createLabel(row, 4, height, direction, 4))) return false;
      plainLabelWidthCache[row] ||= context.measureText(getLabelText(row)).width + 2;
      return grid.isFree(createLabel(row, plainLabelWidthCache[row], height, direction, 4));
    });
    if (!freeDirection) continue;
    const label = createLabel(row, plainLabelWidthCache[row], height, freeDirection, 4);
    grid.reserveBox(label, padding);
    labels.push(label);
  }
  return labels;
}
