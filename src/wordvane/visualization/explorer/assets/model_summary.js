// Renders the model's summary and its training loss curve.

// Draws `curve`, a list of [epoch or step, formatted loss], in the SVG's 100 by 40 view box.
function renderLossCurve(curve) {
  const losses = curve.map(([, loss]) => Number(loss));
  const minLoss = Math.min(...losses);
  const maxLoss = Math.max(...losses);
  const [firstPosition, firstLoss] = curve[0];
  const [lastPosition, lastLoss] = curve.at(-1);
  const vertices = curve.map(([position], index) => [
    (100 * (position - firstPosition)) / (lastPosition - firstPosition || 1),
    2 + (36 * (maxLoss - losses[index])) / (maxLoss - minLoss || 1),
  ]);
  const figure = getElement("loss");
  figure.hidden = false;
  figure.querySelector("polyline").setAttribute("points", vertices.join(" "));
  const placeholders = { firstLoss, lastLoss, length: formatInteger(lastPosition) };
  figure.querySelector("figcaption").textContent = formatText(pageData.lossCaptionName, placeholders);
}

for (const [heading, text] of pageData.modelSummary) {
  getElement("model-summary").append(createElement("dt", heading), createElement("dd", text));
}
if (pageData.lossCurve.length > 1) renderLossCurve(pageData.lossCurve);
