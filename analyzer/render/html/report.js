// The transcript reader, and folding. Text from the data is only ever put in text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("transcripts").textContent);
const grid = byId("grid");
const reader = byId("reader");
const chooser = byId("reader-arm");
let choices = [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function turnNode(place, isReply) {
  const { role, pieces } = data.turns[place];
  const text = element("pre", "", ...pieces.map((p) => (p.injected ? element("mark", "", p.text) : p.text)));
  const name = isReply ? "reply" : { tools: "tool definitions", tool: "tool result" }[role] || role;
  // Set-up text is folded away unless it holds memory, so that the two conversations start level.
  if (["system", "tools"].includes(role) && !pieces.some((piece) => piece.injected)) {
    return element("details", "turn", element("summary", "role", name), text);
  }
  return element("div", isReply ? "turn reply" : "turn", element("p", "role", name), text);
}

function callNode(call) {
  const title = element("b", "", `Call ${call.number}, ${call.purpose}`);
  const node = element(
    "details",
    call.is_memory ? "call memory" : "call",
    element("summary", "", title, " ", element("span", "", call.facts)),
    call.carried && element("p", "aside", call.carried),
    ...call.prompt.map((place) => turnNode(place, false)),
    call.reply !== null && turnNode(call.reply, true),
    call.failure && element("p", "failure", call.failure),
  );
  node.open = !call.is_memory || Boolean(call.failure);
  return node;
}

function sideNode(place) {
  const { label, summary, calls } = data.transcripts[place];
  const side = element("section", "side", element("h3", "", label, " ", element("span", "", summary)));
  side.tabIndex = 0;
  side.setAttribute("aria-label", label);
  if (!calls.length) side.append(element("p", "aside", "No recorded call is tagged with this task."));
  calls.forEach((call, index) => {
    const skipped = call.number - (index ? calls[index - 1].number : 0) - 1;
    if (skipped) side.append(element("p", "aside", `Calls left out here: ${skipped}`));
    side.append(callNode(call));
  });
  return side;
}

function showChoice() {
  byId("reader-sides").replaceChildren(...choices[chooser.selectedIndex].sides.map(sideNode));
}

// Views are stored harmed first, so a task's name opens the comparison that most needs reading.
function openTask(row, column) {
  choices = data.views.filter((view) => view.row === row.sectionRowIndex);
  const names = choices.map((view) => `${data.transcripts[view.sides.at(-1)].label} (${view.state})`);
  chooser.replaceChildren(...names.map((name) => new Option(name)));
  chooser.selectedIndex = Math.max(0, choices.findIndex((view) => view.column === column));
  byId("reader-task").textContent = row.cells[0].textContent;
  showChoice();
  row.querySelector("button").focus();
  reader.showModal();
}

chooser.addEventListener("change", showChoice);
byId("reader-close").addEventListener("click", () => reader.close());
reader.addEventListener("click", (event) => event.target === reader && reader.close());
grid?.addEventListener("click", (event) => {
  const cell = event.target.closest("button, .opens")?.closest("th, td");
  if (cell) openTask(cell.parentElement, cell.cellIndex - 1);
});

// Long tables and lists start folded. Without this script, and in print, they are whole.
for (const list of document.querySelectorAll("[data-fold]")) {
  const rest = [...list.children].slice(Number(list.dataset.fold));
  const button = element("button", "unfold");
  const fold = (folded) => {
    for (const entry of rest) entry.classList.toggle("folded", folded);
    button.textContent = folded ? `Show all ${list.children.length} ${list.dataset.noun}` : "Show fewer";
    button.ariaExpanded = String(!folded);
  };
  button.addEventListener("click", () => {
    const folding = button.ariaExpanded === "true";
    fold(folding);
    if (folding) button.scrollIntoView({ block: "nearest" });
  });
  (list.closest(".scroll") ?? list).after(button);
  fold(true);
}
