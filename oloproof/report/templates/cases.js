// The case browser. Its data comes from case_browser.py, and reaches the page only as text nodes.
"use strict";

const PAGE_SIZE = 100;
const PREVIEW_LENGTH = 160;
const MAX_DIFF_CELLS = 4_000_000;
// The indices in a case's score under one criterion. A quality is 1 at the best end of the scale, and 0 at the worst.
const [BEFORE, AFTER, STATUS, ON_MAIN, QUALITY, CHANGE] = [0, 1, 2, 3, 4, 5];
const HIDDEN_CHARACTER = /(?![\t\n\r])[\p{Cc}\p{Bidi_Control}]/gu;
const ROLE_PREFIX = /^((?:system|developer|user|assistant|tool):)/m;

const getElement = (id) => document.getElementById(id);
const getOwn = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);
const { runs, statuses } = JSON.parse(getElement("case-data").textContent);
const filterIds = ["search", "status", "criterion", "slice"];
const searchTexts = new WeakMap();
const state = { run: runs[0], promptLength: 0, slices: [], patternIds: null, matches: [], selectedIndex: 0 };

function escapeHidden(text) {
  return text.replace(HIDDEN_CHARACTER, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? escapeHidden(child) : child)));
  return element;
}

// Filtering and sorting

/** Fill the select `id` with `options`, each a value and a label, and hide it if there is nothing to choose. */
function setOptions(id, options) {
  const select = getElement(id);
  select.replaceChildren();
  for (const [value, label] of options) select.add(new Option(escapeHidden(label), value));
  select.parentElement.hidden = options.length < 2;
}

function selectRun(index) {
  const run = runs[index];
  state.run = run;
  state.promptLength = measureSharedPrompt(run.cases);
  state.slices = run.slices.flatMap((name, column) =>
    [...new Set(run.cases.map((item) => item.slices[column]))].sort().map((value) => ({ name, column, value })),
  );
  const usedStatuses = new Set(run.cases.flatMap((item) => Object.values(item.scores).map((score) => score[STATUS])));
  const scoreNames = run.criteria.filter((criterion) => !criterion.isAmount).map((criterion) => criterion.name);
  const sliceOptions = state.slices.map((slice, position) => [position, `${slice.name}=${slice.value ?? "(none)"}`]);
  getElement("run").value = index;
  setOptions("status", [["", "All"], ...statuses.filter((name) => usedStatuses.has(name)).map((name) => [name, name])]);
  setOptions("criterion", [["", "All"], ...scoreNames.map((name) => [name, name])]);
  setOptions("slice", [["", "All"], ...sliceOptions]);
  const changeOrders = [["", "Broken first"], ["drop", "Largest drop"], ["gain", "Largest gain"]];
  setOptions("sort", [...(run.baseline === null ? [] : changeOrders), ["score", "Worst score"], ["id", "Case id"]]);
  resetFilters();
}

function resetFilters() {
  for (const id of filterIds) getElement(id).value = "";
  state.patternIds = null;
}

/** Return the status of `item` under the chosen criterion, or over all criteria if none is chosen. */
function getStatus(item, criterion = getElement("criterion").value) {
  return criterion ? getOwn(item.scores, criterion)?.[STATUS] : item.status;
}

function getSearchText(item) {
  if (!searchTexts.has(item)) {
    const texts = [...item.before, ...item.after].flatMap((trial) => [
      trial.question, trial.answer, trial.baselineAnswer, trial.reference, trial.error, ...Object.values(trial.reasons),
    ]);
    searchTexts.set(item, [item.id, ...texts].join("\n").toLowerCase());
  }
  return searchTexts.get(item);
}

function sortCases(cases, order, criterion) {
  if (order === "id") {
    const collator = new Intl.Collator("en", { numeric: true });
    return cases.sort((first, second) => collator.compare(first.id, second.id));
  }
  const getSortKey = (item) => {
    if (!order) return statuses.indexOf(getStatus(item, criterion));
    const scores = criterion ? [item.scores[criterion]] : Object.values(item.scores);
    const values = scores.map((score) => score[order === "score" ? QUALITY : CHANGE]).filter((value) => value !== null);
    return Math.min(Number.MAX_VALUE, ...values.map((value) => (order === "gain" ? -value : value)));
  };
  const keys = new Map(cases.map((item) => [item, getSortKey(item)]));
  return cases.sort((first, second) => keys.get(first) - keys.get(second));
}

function applyFilters() {
  const [search, status, criterion, sliceIndex] = filterIds.map((id) => getElement(id).value);
  const query = search.trim().toLowerCase();
  const slice = state.slices[sliceIndex];
  const matches = state.run.cases.filter(
    (item) =>
      (!state.patternIds || state.patternIds.has(item.id)) &&
      (!criterion || getOwn(item.scores, criterion)) &&
      (!status || getStatus(item, criterion) === status) &&
      (!slice || item.slices[slice.column] === slice.value) &&
      (!query || getSearchText(item).includes(query)),
  );
  state.matches = sortCases(matches, getElement("sort").value, criterion);
  const counts = [matches, state.run.cases].map((cases) => cases.length.toLocaleString("en"));
  getElement("count").textContent = `${counts.join(" of ")} cases${state.patternIds ? ", with the chosen pattern" : ""}`;
  getElement("clear").hidden = !(search || status || criterion || slice || state.patternIds);
  getElement("list").replaceChildren();
  selectCase(0);
}

// The list

function createStatus(status) {
  return createElement("span", `status ${status ?? ""}`, status);
}

function createCaseLink(item, ...children) {
  const link = createElement("a", "", ...children);
  const runIndex = runs.indexOf(state.run);
  link.href = `#${new URLSearchParams(runIndex ? { run: runIndex, case: item.id } : { case: item.id })}`;
  return link;
}

function getFirstText(item, field) {
  return [...item.after, ...item.before].find((trial) => trial[field])?.[field] ?? "";
}

/** Return the length of the whole sentences or lines that every question of `cases` starts with, such as a prompt. */
function measureSharedPrompt(cases) {
  const questions = cases.map((item) => getFirstText(item, "question")).filter(Boolean);
  let prefix = questions[0] ?? "";
  for (const question of questions) {
    while (!question.startsWith(prefix)) prefix = prefix.slice(0, -1);
  }
  return prefix.match(/^.*(?:[.:] |\n)/s)?.[0].length ?? 0;
}

/** Add rows to the list until it has `rowCount`, or every match. */
function extendList(rowCount) {
  const list = getElement("list");
  for (let index = list.childElementCount; index < Math.min(rowCount, state.matches.length); index++) {
    const item = state.matches[index];
    const question = getFirstText(item, "question").slice(state.promptLength);
    const preview = createElement("small", "", question.slice(0, PREVIEW_LENGTH));
    const link = createCaseLink(item, createElement("b", "", item.id), createStatus(getStatus(item)), preview);
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      openCase(index);
    });
    list.append(createElement("li", "", link));
  }
  getElement("more").hidden = list.childElementCount === state.matches.length;
}

/** Show the match at `index`, and return its link in the list. */
function selectCase(index) {
  const list = getElement("list");
  state.selectedIndex = index;
  extendList(index + PAGE_SIZE);
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const item = state.matches[index];
  getElement("detail").replaceChildren(...(item ? renderCase(item) : [createElement("p", "", "No case matches.")]));
  const link = list.children[index]?.firstChild;
  link?.setAttribute("aria-current", "true");
  return link;
}

function openCase(index) {
  if (!state.matches[index]) return;
  const link = selectCase(index);
  link.focus();
  history.replaceState(null, "", link.hash);
}

// One case

/** Return, for each of two lists of tokens, whether each token is outside their longest common subsequence. */
function findChangedTokens(before, after) {
  const changed = [before, after].map((tokens) => tokens.map(() => true));
  let [start, beforeEnd, afterEnd] = [0, before.length, after.length];
  for (; start < beforeEnd && start < afterEnd && before[start] === after[start]; start++) {
    changed[0][start] = changed[1][start] = false;
  }
  while (start < beforeEnd && start < afterEnd && before[beforeEnd - 1] === after[afterEnd - 1]) {
    changed[0][--beforeEnd] = changed[1][--afterEnd] = false;
  }
  const [height, width] = [beforeEnd - start, afterEnd - start];
  if (height * width > MAX_DIFF_CELLS) return changed;
  const lengths = Array.from({ length: height + 1 }, () => new Uint16Array(width + 1));
  const isMatch = (row, column) => before[start + row] === after[start + column];
  for (let row = height - 1; row >= 0; row--) {
    for (let column = width - 1; column >= 0; column--) {
      lengths[row][column] = isMatch(row, column)
        ? lengths[row + 1][column + 1] + 1
        : Math.max(lengths[row + 1][column], lengths[row][column + 1]);
    }
  }
  for (let row = 0, column = 0; row < height && column < width; ) {
    if (isMatch(row, column)) changed[0][start + row++] = changed[1][start + column++] = false;
    else if (lengths[row + 1][column] >= lengths[row][column + 1]) row++;
    else column++;
  }
  return changed;
}

/** Return `text` as nodes, with the role of each turn of a conversation in bold. */
function renderTurns(text) {
  return text.split(ROLE_PREFIX).map((part, index) => (index % 2 ? createElement("b", "role", part) : part));
}

/** Return the nodes of both `texts`, with the words that only one has in `del` or `ins`. */
function renderDifference(texts) {
  const tokenLists = texts.map((text) => text.match(/\p{Script=Han}\s*|\S+\s*|\s+/gu) ?? []);
  const changed = findChangedTokens(...tokenLists.map((tokens) => tokens.map((token) => token.trim())));
  return tokenLists.map((tokens, side) => {
    const nodes = [];
    for (let start = 0, end = 0; start < tokens.length; start = end) {
      while (changed[side][end] === changed[side][start]) end++;
      const turns = renderTurns(tokens.slice(start, end).join(""));
      nodes.push(...(changed[side][start] ? [createElement(side ? "ins" : "del", "", ...turns)] : turns));
    }
    return nodes;
  });
}

function renderText(heading, nodes, className = "") {
  const text = createElement("div", `text ${className}`, ...nodes);
  text.dir = "auto";
  return createElement("div", "", createElement("h4", "", heading), text);
}

/** Return a question or a reference: once, or for each run if the runs differ. */
function renderField(item, field, heading) {
  const texts = [item.before, item.after].map((trials) => trials[0]?.[field]);
  if (!texts.every(Boolean) || texts[0] === texts[1]) {
    return texts.some(Boolean) && renderText(heading, renderTurns(getFirstText(item, field)));
  }
  const [before, after] = renderDifference(texts);
  return createElement("div", "split", renderText(`${heading} before`, before), renderText(`${heading} after`, after));
}

function renderReasons(trial) {
  const namesByReason = new Map();
  for (const [name, reason] of Object.entries(trial.reasons)) {
    if (reason) namesByReason.set(reason, [...(namesByReason.get(reason) ?? []), name]);
  }
  const lines = [...namesByReason].map(([reason, names]) =>
    createElement("p", "reason", createElement("b", "", `${names.join(", ")}: `), reason),
  );
  return lines.length ? [createElement("h4", "", "Reasons"), ...lines] : [];
}

/** Return the two answers that the judge of a preference compared, side by side. */
function renderAnswerPair(trial) {
  return createElement(
    "div",
    "split",
    renderText("The baseline's answer", renderTurns(trial.baselineAnswer)),
    renderText("The candidate's answer", renderTurns(trial.answer)),
  );
}

/** Return one trial of both runs, side by side. Either of `trials` may be undefined. */
function renderTrial(trials) {
  const answers = trials.map((trial) => trial?.answer ?? "");
  const nodes = answers.every(Boolean) ? renderDifference(answers) : answers.map(renderTurns);
  const afterHeading = answers[0] && answers[0] === answers[1] ? "Answer after (the same)" : "Answer after";
  const headings = ["Answer before", state.run.baseline === null ? "Answer" : afterHeading];
  const columns = trials.map((trial, side) => {
    if (!trial) return null;
    const answer = trial.answer ? nodes[side] : [createElement("i", "soft", "No answer")];
    const values = Object.entries(trial.values).map(([name, value]) => `${name}: ${value ?? "missing"}`);
    return createElement(
      "div",
      "",
      trial.baselineAnswer ? renderAnswerPair(trial) : renderText(headings[side], answer),
      trial.error && renderText("Error", [trial.error], "error"),
      values.length && createElement("p", "soft", values.join(" · ")),
      ...renderReasons(trial),
    );
  });
  return createElement("div", trials.every(Boolean) ? "split" : "", ...columns);
}

function renderTrials(item) {
  const sides = [item.before, item.after].map((trials) => Map.groupBy(trials, (trial) => trial.trial ?? "1"));
  const names = [...new Set([...sides[1].keys(), ...sides[0].keys()])];
  if (!names.length) return [createElement("p", "soft", "No --with file has the text of this case.")];
  return names.map((name) => {
    const trial = renderTrial(sides.map((trials) => trials.get(name)?.[0]));
    if (names.length === 1) return trial;
    const details = createElement("details", "", createElement("summary", "", `Trial ${name}`), trial);
    details.open = true;
    return details;
  });
}

function renderScores(item) {
  const rows = state.run.criteria.flatMap(({ name }) => {
    const score = getOwn(item.scores, name);
    if (!score) return [];
    const after = score[AFTER] ?? "missing";
    if (state.run.baseline === null) return [[name, after]];
    const status = score[STATUS] !== "unchanged" && createStatus(score[STATUS]);
    return [[name, score[BEFORE] ?? "missing", after, status, score[ON_MAIN]]];
  });
  const headings =
    state.run.baseline === null ? ["Criterion", "Value"] : ["Criterion", "Before", "After", "Status", "Passes on main"];
  const createRow = (tag, cells) => createElement("tr", "", ...cells.map((cell) => createElement(tag, "", cell)));
  const table = createElement("table", "", createRow("th", headings), ...rows.map((cells) => createRow("td", cells)));
  return createElement("div", "scroll", table);
}

function renderCase(item) {
  const slices = state.run.slices.flatMap((name, index) => (item.slices[index] ? [`${name}=${item.slices[index]}`] : []));
  return [
    createElement("h3", "", createCaseLink(item, item.id), createStatus(getStatus(item))),
    createElement("p", "soft tight", slices.join(" · ")),
    renderField(item, "question", "Question"),
    renderField(item, "reference", "Reference"),
    ...renderTrials(item),
    renderScores(item),
  ].filter(Boolean);
}

// Events

function followLink() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const runIndex = Number(parameters.get("run"));
  if (!parameters.has("case") || !runs[runIndex]) return;
  selectRun(runIndex);
  applyFilters();
  const index = state.matches.findIndex((item) => item.id === parameters.get("case"));
  if (index < 0) getElement("detail").replaceChildren(createElement("p", "", "This page does not have that case."));
  openCase(index);
  getElement("cases").scrollIntoView();
}

function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.target.id !== "search" || event.key !== "Enter") return;
    event.preventDefault();
    openCase(state.selectedIndex);
    return;
  }
  const arrowSteps = event.target.closest("#list") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { j: 1, k: -1, ...arrowSteps }[event.key];
  if (step) openCase(state.selectedIndex + step);
  else if (event.key === "/") getElement("search").focus();
  else return;
  event.preventDefault();
}

// The address must not keep linking to a case that a filter has replaced.
function changeFilters() {
  applyFilters();
  if (location.hash.includes("case=")) history.replaceState(null, "", "#cases");
}

for (const id of [...filterIds, "sort"]) getElement(id).addEventListener("input", changeFilters);
getElement("run").addEventListener("input", (event) => {
  selectRun(Number(event.target.value));
  changeFilters();
});
getElement("clear").addEventListener("click", () => {
  resetFilters();
  changeFilters();
});
getElement("more").addEventListener("click", () => extendList(getElement("list").childElementCount + PAGE_SIZE));
for (const button of document.querySelectorAll("[data-pattern]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    selectRun(Number(button.dataset.run));
    state.patternIds = new Set(state.run.patterns[button.dataset.pattern]);
    changeFilters();
    getElement("cases").scrollIntoView();
  });
}
document.addEventListener("keydown", handleKey);
window.addEventListener("hashchange", followLink);

setOptions("run", runs.map((run, index) => [index, run.name]));
getElement("browser").hidden = false;
selectRun(0);
applyFilters();
followLink();
