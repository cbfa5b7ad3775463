// What every page has: helpers, the charts' tooltips and the contents. The scripts are joined into one, in the
// order that templating.py gives. Text from the data is only ever put in text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// A name on one line, with control characters spelled out so that none can reverse the text after it.
function spelled(text) {
  const controls = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
  return text.replace(controls, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

const nameNode = (text) => element("bdi", "", spelled(text));
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// A chart's own titles serve a reader without this script. Here they show at once, and also on a touch.
const tooltip = element("div", "tooltip");
tooltip.role = "tooltip";
tooltip.hidden = true;
document.body.append(tooltip);

function showTooltip(event) {
  const datum = event.target.closest?.(".datum");
  tooltip.hidden = !datum;
  if (!datum) return;
  datum.dataset.tip ??= datum.querySelector("title").textContent;
  datum.querySelector("title")?.remove();
  const [name, ...lines] = datum.dataset.tip.split("\n");
  tooltip.replaceChildren(element("b", "", name), ...lines.map((line) => element("div", "", line)));
  const { width, height } = tooltip.getBoundingClientRect();
  const left = Math.max(8, Math.min(event.clientX + 12, document.documentElement.clientWidth - width - 8));
  const top = event.clientY + height + 24 > innerHeight ? event.clientY - height - 12 : event.clientY + 16;
  tooltip.style.translate = `${left}px ${top}px`;
}

addEventListener("pointermove", showTooltip);
addEventListener("pointerdown", showTooltip);
addEventListener("scroll", () => (tooltip.hidden = true));

const contents = byId("contents");
if (contents) {
  const links = [...contents.querySelectorAll("a")];
  const follow = () => {
    const reached = (link) => byId(link.hash.slice(1)).getBoundingClientRect().top < innerHeight / 3;
    const current = links.findLast(reached) ?? links[0];
    for (const link of links) link.ariaCurrent = link === current ? "location" : null;
  };
  addEventListener("scroll", follow, { passive: true });
  contents.addEventListener("click", () => contents.togglePopover(false));
  follow();
}
