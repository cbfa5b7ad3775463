// Tables sort, fold when they are long, and keep their headers in sight.

const collator = new Intl.Collator("en", { numeric: true });

// A figure such as "≥$1,200.50", "−3.0 to +8.0" or "<0.0001" sorts by its first number. null is no figure.
function sortValue(cell) {
  if (cell.dataset.value) return Number(cell.dataset.value);
  const text = cell.textContent.trim();
  if (!cell.classList.contains("n")) return /^[-–]?$/.test(text) ? null : text;
  const found = text.replace(/[$,]/g, "").replaceAll("−", "-").match(/-?\d+(\.\d+)?(e-?\d+)?/);
  return found && Number(found[0]) * (text.startsWith("<") ? 1 - 1e-9 : 1);
}

// Whichever way it runs, what has no value comes last.
function sortedBy(entries, valueOf, direction) {
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  const keyed = entries.map((entry) => [valueOf(entry), entry]);
  keyed.sort(([a], [b]) => (a === null) - (b === null) || (a === null ? 0 : direction * compare(a, b)));
  return keyed.map(([, entry]) => entry);
}

// A header's button sorts one way, then the other, then restores the first order, for which `direction` is 0.
function addSorting(table, sort) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    const first = header.classList.contains("n") ? -1 : 1;
    const button = element("button", "sorts", ...header.childNodes);
    header.append(button);
    button.addEventListener("click", () => {
      const now = { ascending: 1, descending: -1 }[header.ariaSort];
      const direction = now === first ? -first : now ? 0 : first;
      for (const other of headers) other.ariaSort = null;
      if (direction) header.ariaSort = direction > 0 ? "ascending" : "descending";
      sort(column, direction);
    });
  });
}

// A header can stick to the window only if its table does not scroll sideways. One that does scrolls both ways.
const widths = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    const frame = target.closest(".scroll");
    const fits = frame.firstElementChild.offsetWidth <= frame.offsetWidth + 1;
    requestAnimationFrame(() => frame.classList.toggle("fits", fits));
  }
});

function addFolding(list) {
  const button = element("button", "unfold");
  const fold = (folded) => {
    list.classList.toggle("folded", folded);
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

function setUpTables(root) {
  for (const table of root.querySelectorAll("table[data-sorts]")) {
    const rows = [...table.tBodies[0].rows];
    if (rows.length < 2) continue;
    addSorting(table, (column, direction) => {
      const order = direction ? sortedBy(rows, (row) => sortValue(row.cells[column]), direction) : rows;
      table.tBodies[0].append(...order);
    });
  }
  for (const frame of root.querySelectorAll(".scroll, .scroll > table")) widths.observe(frame);
  root.querySelectorAll("[data-fold]").forEach(addFolding);
}

setUpTables(document);
