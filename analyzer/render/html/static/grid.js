// The grid of tasks, and opening one in the reader. The address holds the open task, so Back closes it.

const FIRST_ROWS = 16;
const MORE_ROWS = 500;

function taskGrid({ states, columns, rows: listed, texts }) {
  const marks = states.map(([state, symbol, name]) => ({ state, symbol, name }));
  const source = typeof texts === "string" ? texts : null; // where the viewer serves a pair
  const rows = listed.map(([task, digits, question, expected], place) => {
    const own = source ? null : texts.tasks[place];
    const replies = Object.values(own?.sides ?? {}).map((side) => side.reply);
    question ??= own?.question.text;
    const words = [task, question, expected ?? own?.question.expected, ...replies].join("\n").toLowerCase();
    return { task, place, question, words, digits };
  });
  const table = byId("grid");
  const reader = byId("reader");
  const arms = [...columns.keys()].filter((place) => !columns.some((other) => other.baseline === place));
  const view = { state: null, arm: null, order: rows, found: rows, limit: 0 };
  let open = null;

  const markOf = (row, column) => marks[row.digits[column]];
  const chosenArms = () => (view.arm === null ? arms : [view.arm]);
  const has = (row, state) => chosenArms().some((column) => markOf(row, column).state === state);
  const isShown = (column) => view.arm === null || [view.arm, columns[view.arm].baseline].includes(column);
  const addressOf = (row, column) => `#${new URLSearchParams({ task: row.task, arm: columns[column].label })}`;
  const option = (text, value) => new Option(`\u2068${spelled(text[0])}\u2069${text[1] ?? ""}`, value);

  // The comparison that most needs reading, among those that the filters keep.
  function leadingArm(row, among = chosenArms()) {
    const fitting = among.filter((column) => markOf(row, column).state === view.state);
    return (fitting.length ? fitting : among).reduce((a, b) => (row.digits[b] < row.digits[a] ? b : a));
  }

  function rowNode(row) {
    const link = element("a", "", nameNode(row.task));
    link.href = addressOf(row, leadingArm(row));
    const header = element("th", "", link, row.question && element("small", "", nameNode(preview(row))));
    header.scope = "row";
    const cells = columns.map((column, place) => {
      const { state, symbol, name } = markOf(row, place);
      const sign = Object.assign(element("i", "", symbol), { role: "img", title: name });
      const cell = element("td", `${state} ${column.baseline === null ? "first" : ""}`, sign);
      return Object.assign(cell, { hidden: !isShown(place) });
    });
    const node = element("tr", "", header, ...cells);
    node.dataset.row = row.place;
    return node;
  }

  function preview({ question }) {
    const words = question.replace(/\s+/g, " ").trim();
    return words.length > 140 ? `…${words.slice(-140).toWellFormed()}` : words;
  }

  function draw(limit) {
    view.limit = view.found.length <= limit + 4 ? view.found.length : limit;
    table.tBodies[0].replaceChildren(...view.found.slice(0, view.limit).map(rowNode));
    const rest = view.found.length - view.limit;
    const more = rest > MORE_ROWS ? `Show ${MORE_ROWS} more` : `Show all ${counted(view.found.length, "task")}`;
    Object.assign(byId("task-more"), { hidden: !rest, textContent: more });
    const fit = view.found.length < rows.length ? `${view.found.length.toLocaleString("en")} of ` : "";
    byId("task-count").textContent = fit && `${fit}${counted(rows.length, "task")} fit.`;
  }

  function filter() {
    const words = byId("task-search").value.normalize().toLowerCase().split(/\s+/);
    const searched = view.order.filter((row) => words.every((word) => row.words.includes(word)));
    view.found = view.state ? searched.filter((row) => has(row, view.state)) : searched;
    for (const chip of byId("task-states").children) {
      const state = chip.dataset.state;
      chip.ariaPressed = String(state === view.state);
      chip.lastChild.textContent = searched.filter((row) => has(row, state)).length.toLocaleString("en");
    }
    columns.forEach((_, place) => (table.tHead.rows[0].cells[place + 1].hidden = !isShown(place)));
    draw(FIRST_ROWS);
  }

  async function textsOf(row, column) {
    if (!source) return { task: texts.tasks[row.place], turns: texts.turns };
    const response = await fetch(`${source}&${addressOf(row, column).slice(1)}`);
    if (!response.ok) throw new Error(await response.text());
    const { tasks, turns } = await response.json();
    return { task: Object.values(tasks)[0], turns };
  }

  async function show(row, column) {
    const opened = (open = { row, column });
    const place = view.found.indexOf(row);
    byId("reader-task").replaceChildren(nameNode(row.task));
    byId("reader-arm").replaceChildren(...arms.map((it) => option([columns[it].label, ` (${markOf(row, it).name})`], it)));
    Object.assign(byId("reader-arm"), { value: column, hidden: arms.length < 2 });
    byId("reader-place").textContent = place < 0 ? "" : `${place + 1} of ${view.found.length}`;
    byId("reader-previous").ariaDisabled = String(place <= 0);
    byId("reader-next").ariaDisabled = String(place === view.found.length - 1);
    if (!reader.open) reader.showModal();
    const body = byId("reader-body");
    body.ariaBusy = "true";
    const nodes = await textsOf(row, column).then(
      ({ task, turns }) => {
        const places = [columns[column].baseline, column].filter((it) => it !== null);
        const parts = places.map((it) => ({ label: columns[it].label, mark: markOf(row, it), side: task?.sides[it] }));
        const calls = byId("task-data").dataset.calls;
        return taskNodes(task, parts, turns, calls && ((call) => calls + encodeURIComponent(call.id)));
      },
      (error) => [element("p", "failure", `The task could not be loaded. ${error.message}`)],
    );
    if (open !== opened) return;
    body.replaceChildren(...nodes);
    Object.assign(body, { ariaBusy: null, scrollTop: 0 });
  }

  function followAddress() {
    const asked = new URLSearchParams(location.hash.slice(1));
    const row = rows.find((it) => it.task === asked.get("task"));
    if (row) return show(row, arms.find((it) => columns[it].label === asked.get("arm")) ?? leadingArm(row));
    if (!open) return;
    const place = view.found.indexOf(open.row);
    open = null;
    reader.close();
    byId("reader-body").replaceChildren();
    if (place >= view.limit) draw(place + 1);
    requestAnimationFrame(() => table.tBodies[0].rows[place]?.querySelector("a").focus());
  }

  // Stepping replaces the address, so that one Back always leaves the reader.
  function goTo(row, column) {
    if (open) history.replaceState(history.state, "", addressOf(row, column));
    else history.pushState({ openedHere: true }, "", addressOf(row, column));
    show(row, column);
  }

  function step(by) {
    const row = view.found[view.found.indexOf(open.row) + by];
    if (!row) return;
    const stays = !view.state || markOf(row, open.column).state === view.state;
    goTo(row, stays ? open.column : leadingArm(row));
  }

  function leave() {
    if (history.state?.openedHere) return history.back();
    history.replaceState(null, "", "#tasks");
    followAddress();
  }

  table.tBodies[0].addEventListener("click", (event) => {
    const cell = event.target.closest("th, td");
    if (!cell || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const row = rows[cell.parentElement.dataset.row];
    const column = cell.cellIndex - 1;
    const compared = chosenArms().filter((it) => [it, columns[it].baseline].includes(column));
    goTo(row, leadingArm(row, compared.length ? compared : chosenArms()));
  });
  addSorting(table, (column, direction) => {
    const valueOf = (row) => (column ? Number(row.digits[column - 1]) : row.task);
    view.order = direction ? sortedBy(rows, valueOf, direction) : rows;
    filter();
  });
  marks.forEach(({ state, symbol, name }, digit) => {
    if (digit > 3 && !rows.some((row) => row.digits.includes(digit))) return;
    const chip = element("button", "", element("i", state, symbol), ` ${name} `, element("b", ""));
    chip.dataset.state = state;
    chip.addEventListener("click", () => {
      view.state = view.state === state ? null : state;
      filter();
    });
    byId("task-states").append(chip);
  });
  byId("task-arm").append(...arms.map((place) => option([columns[place].label], place)));
  byId("task-arm").hidden = arms.length < 2;
  byId("task-arm").addEventListener("change", ({ target }) => {
    view.arm = target.value ? Number(target.value) : null;
    filter();
  });
  byId("task-search").addEventListener("input", filter);
  byId("task-more").addEventListener("click", () => draw(view.limit + MORE_ROWS));
  addEventListener("beforeprint", () => draw(Math.max(view.limit, MORE_ROWS)));

  byId("reader-arm").addEventListener("change", ({ target }) => goTo(open.row, Number(target.value)));
  byId("reader-previous").addEventListener("click", () => step(-1));
  byId("reader-next").addEventListener("click", () => step(1));
  byId("reader-close").addEventListener("click", () => reader.close());
  reader.addEventListener("close", () => open && !reader.open && leave());
  reader.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1, k: -1, j: 1 }[event.key];
    const isModified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (by && !isModified && event.target.tagName !== "SELECT") step(by);
  });
  // A selection that is dragged past the edge ends in a click on the backdrop too, but it began inside.
  let onBackdrop = false;
  reader.addEventListener("pointerdown", (event) => (onBackdrop = event.target === reader));
  reader.addEventListener("pointerup", (event) => (onBackdrop &&= event.target === reader));
  reader.addEventListener("click", () => onBackdrop && reader.close());
  reader.addEventListener("keydown", () => (onBackdrop = false));
  addEventListener("popstate", followAddress);

  filter();
  followAddress();
}

if (byId("grid")) taskGrid(JSON.parse(byId("task-data").textContent));
