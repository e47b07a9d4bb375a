import { $, act, call, element } from "/shared.js";

let photo;

function send(errand, keys) {
  if (!photo) throw new Error("Choose a photo first.");
  const headers = { "Content-Type": "application/octet-stream" };
  return call(`/api/${errand}?${new URLSearchParams(keys)}`, { method: "POST", headers, body: photo });
}

function say(id, text, confidence) {
  $(id).replaceChildren(text, " ", element("span", `${Math.round(100 * confidence)}%`, "quiet"));
}

async function caption() {
  $("caption").textContent = "";
  const reply = await send("caption", { style: $("style").value });
  say("caption", reply.caption, reply.confidence);
}

function choose(file) {
  if (!file) return;
  act(() => {
    photo = file;
    URL.revokeObjectURL($("photo").src);
    Object.assign($("photo"), { src: URL.createObjectURL(file), alt: file.name, hidden: false });
    $("invitation").hidden = true;
    $("answer").textContent = "";
    return caption();
  });
}

$("file").onchange = () => choose($("file").files[0]);
$("style").onchange = () => photo && act(caption);
addEventListener("paste", (event) => choose(event.clipboardData.files[0]));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  choose(event.dataTransfer.files[0]);
});
$("ask").onsubmit = (event) => {
  event.preventDefault();
  act(async () => {
    const reply = await send("ask", { question: $("question").value });
    say("answer", reply.answer, reply.confidence);
  });
};

act(async () => {
  const health = await call("/health");
  $("style").append(...health.styles.map((style) => new Option(style, style)));
  $("ask").hidden = !health.answers_questions;
  const lack = health.answers_questions ? "" : " It has not learnt to answer questions.";
  $("stage").textContent = `The model is that of the ${health.stage} stage.${lack}`;
});
