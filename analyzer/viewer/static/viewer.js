// What the viewer adds to the shared scripts: one call, filters that apply at once, and following the store.

const POLL_MS = 1000;

if (byId("call-data")) {
  const { call, turns } = JSON.parse(byId("call-data").textContent);
  byId("messages").append(...messageNodes(call, turns, false));
}

for (const menu of document.querySelectorAll("form select")) {
  menu.addEventListener("change", () => menu.form.requestSubmit());
}
addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
}, true);

const news = byId("news");

function announce(...words) {
  news.replaceChildren(...words);
  news.hidden = !words.length;
}

// Replacing a list would undo what the reader is doing in it.
function isInUse(live) {
  const hasFocus = live.querySelector(":focus-visible") !== null;
  const hasScrolled = [...live.querySelectorAll(".scroll")].some((it) => it.scrollLeft || it.scrollTop);
  return hasFocus || hasScrolled || live.querySelector("[aria-sort]") || !getSelection().isCollapsed || scrollY > 200;
}

async function replaceLive(live) {
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  const fresh = page.getElementById("live");
  if (!fresh) return location.reload();
  const known = new Set([...live.querySelectorAll("[data-call]")].map((node) => node.dataset.call));
  for (const node of fresh.querySelectorAll("[data-call]")) node.classList.toggle("new", !known.has(node.dataset.call));
  widths.disconnect();
  live.replaceWith(fresh);
  setUpTables(fresh);
  news.dataset.version = page.getElementById("news").dataset.version;
}

const reload = element("button", "", "The store has more. Show it");
reload.addEventListener("click", () => location.reload());

async function poll() {
  const live = byId("live");
  try {
    if (!document.hidden) {
      const isCurrent = (await (await fetch("/version")).text()) === news.dataset.version;
      if (isCurrent) announce();
      else if (live && !isInUse(live)) await replaceLive(live).then(() => announce());
      else if (!reload.isConnected) announce(reload);
    }
    setTimeout(poll, POLL_MS);
  } catch {
    announce(element("span", "", "The viewer has stopped."));
  }
}

if (!byId("call-data")) setTimeout(poll, POLL_MS);
