const MAX_CONCURRENT_UPLOADS = 4;
const fileInput = document.querySelector("#files");
const keywordInput = document.querySelector("#keywords");
const cardList = document.querySelector(".cards");
const cardsByFile = new Map();
const pendingUploads = [];
let activeUploadCount = 0;

// File names, captions and messages enter the page only as text nodes.
function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

function enqueueUpload(file) {
  const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
  card.querySelector("figcaption").textContent = file.name;
  if (cardsByFile.has(file)) cardsByFile.get(file).replaceWith(card);
  else cardList.prepend(card);
  cardsByFile.set(file, card);
  pendingUploads.push({ file, card, keywords: keywordInput?.value ?? "" });
  processUploads();
}

async function processUploads() {
  if (activeUploadCount >= MAX_CONCURRENT_UPLOADS) return;
  activeUploadCount += 1;
  while (pendingUploads.length) {
    const { file, card, keywords } = pendingUploads.pop();
    if (!card.isConnected) continue; // A later upload of the same file has replaced it.
    try {
      showCaption(card, await fetchCaption(file, keywords));
    } catch (error) {
      card.classList.add("failed");
      card.querySelector(".badge").textContent = "Failed";
      card.querySelector(".caption").textContent = error.message.replace(/^Image 0: /, "");
    }
  }
  activeUploadCount -= 1;
}

async function fetchCaption(file, keywords) {
  const body = new FormData();
  body.append("images", file);
  for (const keyword of keywords.split(/[\s,，、]+/)) body.append("keywords", keyword);
  const response = await fetch("cards", { method: "POST", body });
  const result = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(result.error);
  return result[0];
}

function showCaption(card, result) {
  const { source, width, height } = result.thumbnail;
  const frame = card.querySelector(".photo");
  frame.hidden = false;
  frame.style.setProperty("--shape", width / height);
  Object.assign(card.querySelector("img"), { src: source, width, height, alt: result.caption });
  Object.assign(card.querySelector("canvas"), { width, height });

  const estimate = "confidence" in result
    ? `Confidence ${Math.round(100 * result.confidence)}%`
    : `Score ${result.score.toFixed(2)}`;
  card.querySelector(".badge").textContent = estimate + (result.finished ? "" : " · unfinished");
  if (result.keywords) {
    card.querySelector(".keywords").textContent = `Keywords: ${result.keywords.join(", ")}`;
  }

  const caption = card.querySelector(".caption");
  if (!result.weights) {
    caption.textContent = result.caption;
    return;
  }
  for (const [word, separator] of result.pieces) {
    caption.append(createElement("span", { className: "word", tabIndex: 0, textContent: word }), separator);
  }
  for (const attribute of result.attributes) {
    card.querySelector(".attributes").append(createElement("li", { textContent: attribute }));
  }
  card.dataset.weights = JSON.stringify(result.weights);
  connectAttention(card);
}

// New cards are prepended, so each group is added in reverse to keep its order.
function addFiles(files) {
  [...files].reverse().forEach(enqueueUpload);
}

fileInput.addEventListener("change", () => {
  addFiles(fileInput.files);
  fileInput.value = "";
});
document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  [...cardsByFile.keys()].forEach(enqueueUpload);
});
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  addFiles(event.dataTransfer.files);
});
