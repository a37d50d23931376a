"use strict";

const OVERLAY_OPACITY = 0.6; // Over the regions that a word does not attend to.
const findPeakIndex = (weights) => weights.indexOf(Math.max(...weights));

function normalizeByPeak(weights) {
  const peak = Math.max(...weights) || 1;
  return weights.map((weight) => weight / peak);
}

// The overlay has one pixel for each cell; the browser interpolates it when scaling it up.
// It turns yellow with the weight, so that attention is visible on dark parts of the image too.
function drawGrid(context, [rows, columns], weights) {
  const overlay = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  const pixels = new ImageData(columns, rows);
  normalizeByPeak(weights).forEach((weight, cell) => {
    const alpha = 255 * OVERLAY_OPACITY * (1 - weight / 8);
    pixels.data.set([255 * Math.sqrt(weight), 210 * weight, 63 * weight, alpha], 4 * cell);
  });
  overlay.getContext("2d").putImageData(pixels, 0, 0);
  context.imageSmoothingQuality = "high";
  context.drawImage(overlay, 0, 0, context.canvas.width, context.canvas.height);
}

// Boxes are (top, left, bottom, right) fractions, drawn in order of increasing weight.
function drawBoxes(context, boxes, weights) {
  const { width, height } = context.canvas;
  const rectangles = boxes.map(([top, left, bottom, right]) => [
    left * width, top * height, (right - left) * width, (bottom - top) * height,
  ]);
  const normalized = normalizeByPeak(weights);
  for (const index of [...normalized.keys()].sort((a, b) => normalized[a] - normalized[b])) {
    context.clearRect(...rectangles[index]);
    context.fillStyle = `rgba(0, 0, 0, ${OVERLAY_OPACITY * (1 - normalized[index])})`;
    context.fillRect(...rectangles[index]);
  }
  context.strokeStyle = "#ffd23f";
  context.lineWidth = Math.max(width, height) / 140;
  context.strokeRect(...rectangles[findPeakIndex(weights)]);
}

// Shows a word's attention on hover and focus. `card` has the JSON of `serialize_attention` in
// `data-weights`, and contains a `.word` for each word, a `canvas` and an `output`.
function connectAttention(card) {
  const { type, attention, input, grid, boxes, sentinel } = JSON.parse(card.dataset.weights);
  const words = [...card.querySelectorAll(".word")];
  const context = card.querySelector("canvas").getContext("2d");
  const wholeImage = [0, 0, 1, 1];

  // An `index` of -1 clears the highlight.
  function highlightWord(index) {
    const weights = attention[index];
    const labels = [];
    words.forEach((word, other) => word.classList.toggle("active", other === index));
    context.clearRect(0, 0, context.canvas.width, context.canvas.height);
    card.querySelectorAll(".attributes li").forEach((attribute, attributeIndex) => {
      attribute.style.setProperty("--output", weights?.[attributeIndex] ?? 0);
      attribute.style.setProperty("--input", input?.[index]?.[attributeIndex] ?? 0);
    });
    if (weights) {
      const peakIndex = findPeakIndex(weights);
      if (type === "grid") {
        drawGrid(context, grid, weights);
      } else if (type === "cell") {
        const [rows, columns] = grid;
        const [row, column] = [Math.floor(peakIndex / columns), peakIndex % columns];
        const cell = [row / rows, column / columns, (row + 1) / rows, (column + 1) / columns];
        drawBoxes(context, [wholeImage, cell], [0, 1]);
      } else if (type === "boxes") {
        drawBoxes(context, [wholeImage, ...boxes], weights);
      }
      labels.push(`peak ${weights[peakIndex].toFixed(2)}`);
      if (sentinel) labels.push(`β ${sentinel[index].toFixed(2)}`);
    }
    card.querySelector("output").textContent = labels.join(" · ");
  }

  words.forEach((word, index) => {
    word.addEventListener("pointerenter", () => highlightWord(index));
    word.addEventListener("focus", () => highlightWord(index));
    word.addEventListener("pointerleave", () => highlightWord(words.indexOf(document.activeElement)));
    word.addEventListener("blur", () => highlightWord(words.findIndex((other) => other.matches(":hover"))));
  });
}
