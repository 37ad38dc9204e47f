// What both reports are built from. Text reaches the page only as text nodes, never as markup.

const report = JSON.parse(document.getElementById("report").textContent);
const PAGE = 100;

/** An element from "tag.class.class". Children that are null, undefined, false or "" are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const number = (count) => count.toLocaleString("en");
const badge = (tone, text = tone) => h(`span.badge.${tone}`, text);
const list = (items) => items?.length > 0 && h("ul", items.map((item) => h("li", item)));
const part = (title, content) => content && h("div.part", h("h3", title), h("div", content));

function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

function addFact(name, value) {
  if (value) document.getElementById("facts").append(h("div", h("dt", name), h("dd", value)));
}

/** A remark on the whole run. A long one starts folded, so that the tests stay in view. */
function notice(tone, title, items) {
  if (!items?.length) return null;
  if (items.length <= 3) return h(`div.notice.${tone}`, h("b", title), list(items));
  return h(`details.notice.${tone}`, h("summary", h("b", `${title} (${number(items.length)})`)), list(items));
}

function button(selector, onClick, ...children) {
  const element = h(`button${selector}`, children);
  element.type = "button";
  element.addEventListener("click", onClick);
  return element;
}

/**
 * A search box, and a toggle for each of the `kinds` that some item has. On each change it calls
 * `show` with a test for the items to keep.
 */
function toolbar({ items, kinds, kindOf, textOf, placeholder, show }) {
  const search = Object.assign(h("input"), { type: "search", placeholder, ariaLabel: placeholder });
  const chosen = new Set();
  const texts = new Map();
  const text = (item) => texts.get(item) ?? texts.set(item, textOf(item).join("\n").toLowerCase()).get(item);
  const update = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    show((item) => (!chosen.size || chosen.has(kindOf(item))) && words.every((word) => text(item).includes(word)));
  };
  const toggles = kinds.map((kind) => {
    const count = items.filter((item) => kindOf(item) === kind).length;
    const onClick = () => {
      if (!chosen.delete(kind)) chosen.add(kind);
      toggle.ariaPressed = chosen.has(kind);
      update();
    };
    const toggle = button(`.filter.${kind}`, onClick, kind, " ", h("b", number(count)));
    toggle.ariaPressed = false;
    return count > 0 && toggle;
  });
  search.addEventListener("input", update);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  update();
  return items.length > 0 && h("div.toolbar", search, toggles);
}

/** A table that builds its rows a page at a time, which is what keeps a large report quick. */
function pagedTable(selector, headings, rowOf) {
  const body = h("tbody");
  const table = h(`table${selector}`, h("thead", h("tr", headings)), body);
  const progress = h("span");
  const more = button(".more", () => extend(5 * PAGE), "Show more");
  const footer = h("p.footer", progress, more);
  let items = [];
  let shown = 0;
  function extend(count) {
    body.append(...items.slice(shown, shown + count).map(rowOf));
    shown = Math.min(items.length, shown + count);
    progress.textContent = items.length ? `${number(shown)} of ${number(items.length)} shown` : "Nothing matches.";
    table.hidden = !items.length;
    more.hidden = shown === items.length;
    footer.hidden = more.hidden && !table.hidden;
  }
  function show(matching) {
    [items, shown] = [matching, 0];
    body.replaceChildren();
    extend(PAGE);
  }
  return { element: h("div.card", h("div.scroll", table), footer), show };
}

/** A row that opens to show `details()`. `cells` is given the button that does so from the keyboard. */
function openableRow(label, cells, details) {
  const opener = Object.assign(h("button.opener", label), { type: "button", ariaExpanded: false });
  const row = h("tr.row", cells(opener));
  let opened = null;
  row.addEventListener("click", () => {
    opened?.remove();
    opened = opened ? null : h("tr.details", Object.assign(h("td", details()), { colSpan: row.cells.length }));
    if (opened) row.after(opened);
    opener.ariaExpanded = opened !== null;
  });
  return row;
}

function showPage(...children) {
  document.querySelector("main").replaceWith(h("main", children));
}
