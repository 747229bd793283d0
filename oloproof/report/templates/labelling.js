"use strict";
// Users' text enters the page only through textContent.
(() => {
  const getElement = (id) => document.getElementById(id);
  const data = JSON.parse(getElement("data").textContent);
  const rowCount = data.keys.length;
  const choiceButtons = [...getElement("choices").children];
  // `index` equals `rowCount` on the final screen. `edits` is the undo stack.
  const state = { index: 0, labels: {}, notes: {}, edits: [], name: getElement("name").value };

  function accessStorage(action) {
    try {
      action(localStorage);
    } catch {
      getElement("unsaved").hidden = false;
    }
  }

  function loadState() {
    accessStorage((storage) => Object.assign(state, JSON.parse(storage.getItem(data.storageKey))));
    getElement("name").value = state.name;
    renderPage();
  }

  function storeState() {
    accessStorage((storage) => storage.setItem(data.storageKey, JSON.stringify(state)));
  }

  function createText(tag, className, text) {
    return Object.assign(document.createElement(tag), { className, textContent: text });
  }

  function buildAnswerPair(index) {
    const pair = createText("div", "pair", "");
    data.answerHeadings.forEach((heading, side) => {
      const text = data.texts[index][data.headings.indexOf(heading)];
      const column = pair.appendChild(document.createElement("div"));
      column.append(createText("h4", "", `Answer ${data.choices[side]}`), createText("p", "text", text ?? "(empty)"));
    });
    return pair;
  }

  function buildCase(index) {
    const fields = data.headings.flatMap((heading, column) => {
      const text = data.texts[index][column];
      if ((!text && heading !== "answer") || data.answerHeadings.includes(heading)) return [];
      return [createText("h4", "", heading[0].toUpperCase() + heading.slice(1)), createText("p", "text", text ?? "(empty)")];
    });
    if (data.headings.includes(data.answerHeadings[0])) fields.push(buildAnswerPair(index));
    if (fields.length) return fields;
    return [createText("h4", "", "Look up this case"), createText("p", "text", data.caseIds[index])];
  }

  function renderPage() {
    const { index, labels, notes, edits } = state;
    const labelCount = Object.keys(labels).length;
    const isDone = index === rowCount;
    const position = isDone ? "" : `Answer ${index + 1} of ${rowCount}. `;
    getElement("status").textContent = `${position}${labelCount} labelled, ${rowCount - labelCount} to go.`;
    Object.assign(getElement("progress"), { max: rowCount, value: labelCount });
    getElement("case").replaceChildren(...(isDone ? [] : buildCase(index)));
    getElement("done").hidden = !isDone;
    for (const id of ["case", "choices", "number", "note", "skip"]) getElement(id)?.toggleAttribute("hidden", isDone);
    getElement("save").classList.toggle("primary", isDone);
    getElement("note").value = notes[index] ?? "";
    getElement("undo").disabled = !edits.length;
    getElement("back").disabled = !index;
    for (const button of choiceButtons) button.setAttribute("aria-pressed", button.value === labels[index]);
    if (getElement("score")) {
      getElement("score").value = labels[index] ?? "";
      getElement("score").focus({ preventScroll: true });
    }
  }

  function showRow(index) {
    state.index = index;
    storeState();
    renderPage();
    scrollTo(0, 0);
  }

  // After the last row comes the first unlabelled one, so the final screen is reached only when none is left.
  function showNextRow() {
    if (state.index + 1 < rowCount) return showRow(state.index + 1);
    const unlabelledIndex = data.keys.findIndex((_, index) => !(index in state.labels));
    showRow(unlabelledIndex < 0 ? rowCount : unlabelledIndex);
  }

  function setLabel(label) {
    if (state.index === rowCount) return;
    state.edits.push([state.index, state.labels[state.index] ?? null]);
    state.labels[state.index] = label;
    if (Object.keys(state.labels).length === rowCount) showRow(rowCount);
    else showNextRow();
  }

  function undoEdit() {
    const [index, label] = state.edits.pop();
    if (label === null) delete state.labels[index];
    else state.labels[index] = label;
    showRow(index);
  }

  function saveSheet() {
    const escapeFormula = (text) => text.replace(/^[=+\-@\t\r]/, "'$&");
    const name = escapeFormula(state.name.trim());
    const rows = data.keys.map((keys, index) => {
      return [...keys, state.labels[index], name, escapeFormula(state.notes[index] ?? "")];
    });
    const quoteCell = (cell) => (cell ? `"${cell.replaceAll('"', '""')}"` : "");
    const lines = [data.columns, ...rows].map((cells) => `${cells.map(quoteCell).join(",")}\r\n`);
    const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: data.fileName }).click();
  }

  function handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (event.target.matches("input")) {
      if (event.key === "Enter" && event.target.id !== "score") event.target.blur();
      return;
    }
    const key = event.key.toLowerCase();
    const choice =
      choiceButtons.find((button) => button.value === key) ??
      choiceButtons.find((button) => (/\d/.test(key) ? button.value === "10" && key === "0" : button.value[0].toLowerCase() === key));
    (choice ?? getElement({ u: "undo", arrowleft: "back", arrowright: "skip" }[key]))?.click();
  }

  for (const button of choiceButtons) {
    button.addEventListener("click", (event) => {
      // The second click of a double click, or Space on the focused button, would label the next answer unseen.
      button.blur();
      if (event.detail < 2) setLabel(button.value);
    });
  }
  getElement("number")?.addEventListener("submit", (event) => {
    event.preventDefault();
    setLabel(getElement("score").value);
  });
  getElement("note").addEventListener("input", (event) => {
    state.notes[state.index] = event.target.value;
    storeState();
  });
  getElement("name").addEventListener("input", (event) => {
    state.name = event.target.value;
    storeState();
  });
  getElement("undo").addEventListener("click", undoEdit);
  getElement("back").addEventListener("click", () => showRow(state.index - 1));
  getElement("skip").addEventListener("click", showNextRow);
  getElement("save").addEventListener("click", saveSheet);
  document.addEventListener("keydown", handleKey);
  addEventListener("storage", loadState); // Another tab of this page has changed the labels.
  loadState();
})();
