// Decodes the data from page_data.py, and answers neighbour and analogy queries.
// In all scripts, a word is identified by its `row`, which is its index in `words`.
const getElement = (id) => document.getElementById(id);
const pageData = JSON.parse(getElement("data").textContent);
const TYPED_ARRAY_BY_DTYPE = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float32: Float32Array,
};

function decodeArray([dtype, base64]) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new TYPED_ARRAY_BY_DTYPE[dtype](bytes.buffer);
}

const NO_ROW = -1;
// A title is optional, and need not be unique. The first `mappedCount` words are always drawn,
// and the others only while they are highlighted.
const { words, titles, mappedCount } = pageData;
const points = decodeArray(pageData.points);
const clusters = decodeArray(pageData.clusters);
const neighbours = decodeArray(pageData.neighbours);
const cosineThousandths = decodeArray(pageData.cosineThousandths);
// This is 1 for a word whose listed neighbours are the nearest in the model's whole vocabulary.
const hasExactNeighbours = decodeArray(pageData.hasExactNeighbours);
const vectors = pageData.vectors ? decodeArray(pageData.vectors) : [];
const dim = vectors.length / mappedCount;

// A word that was not projected by t-SNE is placed beside the most similar mapped word.
const hasApproximatePosition = (row) => row >= pageData.projectedCount;
const getCaption = (row) => titles[row] || words[row];
const getVector = (row) => vectors.subarray(row * dim, (row + 1) * dim);

// Returns the precomputed nearest neighbours of a word, as [row, cosine] pairs.
function getNeighbours(row) {
  const neighbourCount = neighbours.length / words.length;
  const offset = row * neighbourCount;
  return Array.from({ length: neighbourCount }, (_, rank) => [
    neighbours[offset + rank],
    cosineThousandths[offset + rank] / 1000,
  ]);
}

function computeDotProduct(a, b) {
  let sum = 0;
  for (let i = 0; i < dim; i++) sum += a[i] * b[i];
  return sum;
}

// Returns 1 for a zero vector, so that the result is safe to divide by.
const computeNorm = (vector) => Math.sqrt(computeDotProduct(vector, vector)) || 1;

function normalizeVector(vector) {
  const norm = computeNorm(vector);
  return Float64Array.from(vector, (value) => value / norm);
}

// Solves a : b :: c : ? by 3CosAdd among the mapped words, and returns [row, cosine] pairs.
function solveAnalogy(termRows, maxAnswers) {
  const [a, b, c] = termRows.map(getVector).map(normalizeVector);
  const query = normalizeVector(b.map((value, i) => value - a[i] + c[i]));
  const computeCosine = (vector) => computeDotProduct(query, vector) / computeNorm(vector);
  return Array.from({ length: mappedCount }, (_, row) => [row, computeCosine(getVector(row))])
    .filter(([row]) => !termRows.includes(row))
    .sort((first, second) => second[1] - first[1])
    .slice(0, maxAnswers);
}
