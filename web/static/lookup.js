// Gathers pasted text and dropped or chosen files, and sends them with a progress bar.

const byId = (id) => document.getElementById(id);
const form = byId("lookup");
const text = byId("text");
const progress = form.querySelector("progress");
const notLogs = new RegExp(form.dataset.notLogs);
const MB = 2 ** 20;
// A text area grows sluggish past this, so a longer paste is attached as a file.
const LONGEST_PASTE = 500_000;
// A text area turns each return of a progress bar into a new line. This stands in for one until the text is sent.
const RETURN_MARK = "␍";
const NAMES_SHOWN = 3;

let files = [];
const byPath = new Map();
let leftOut = 0;
let tablesLeftOut = 0;
// Settles once all that was chosen or dropped is among the files.
let adding = Promise.resolve();
let request = null;

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const size = (bytes) => (bytes < MB ? `${Math.ceil(bytes / 1024)} KB` : `${(bytes / MB).toFixed(1)} MB`);
const totalBytes = () => files.reduce((sum, { file }) => sum + file.size, 0);

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

async function isSameFile(one, other) {
  if (one.size !== other.size || one.lastModified !== other.lastModified) return false;
  for (let at = 0; at < one.size; at += MB) {
    const read = async (file) => new Uint8Array(await file.slice(at, at + MB).arrayBuffer());
    const [ours, theirs] = await Promise.all([one, other].map(read));
    if (ours.some((byte, index) => byte !== theirs[index])) return false;
  }
  return true;
}

async function add(file, path = "") {
  if (path.includes("/")) {
    // A table may be a log service's export, which only the server can tell.
    const isTable = path.endsWith(".csv");
    if (isTable && file.size > form.dataset.exportMb * MB) return void (tablesLeftOut += 1);
    if (notLogs.test(isTable ? path.slice(0, path.lastIndexOf("/") + 1) : path)) return void (leftOut += 1);
  }
  path ||= file.name;
  // Each rank has a stderr.log, so a name alone does not show that a file was chosen twice.
  const namesakes = byPath.get(path) ?? [];
  for (const earlier of [...namesakes]) if (await isSameFile(earlier, file)) return;
  byPath.set(path, namesakes);
  const number = namesakes.push(file);
  files.push({ path, file, label: number > 1 ? `${path} (${number})` : path });
}

function choose(additions) {
  adding = Promise.all([Promise.allSettled(additions), adding]).then(([outcomes]) => {
    showChosen();
    if (outcomes.some(({ status }) => status === "rejected")) complain("Some of the files could not be read.");
  });
}

function showChosen() {
  const some = files.slice(0, NAMES_SHOWN).map(({ label }) => label).join(", ") + (files.length > NAMES_SHOWN ? ", …" : "");
  const chosen = files.length ? `${plural(files.length, "file")}, ${size(totalBytes())}: ${some}` : "No logs there";
  const omitted = [
    leftOut && `${plural(leftOut, "file")} of code or data`,
    tablesLeftOut && `${plural(tablesLeftOut, "table")} over ${form.dataset.exportMb} MB`,
  ].filter(Boolean);
  byId("chosen-names").textContent = chosen + (omitted.length ? ` (left out ${omitted.join(" and ")})` : "");
  byId("chosen").hidden = !files.length && !omitted.length;
  complain("");
}

async function addEntry(entry) {
  if (entry.isFile) return add(await new Promise((done, fail) => entry.file(done, fail)), entry.fullPath.slice(1));
  if (entry.name === ".git") return;
  // A reader hands a folder over in batches, and an empty one is the last.
  const reader = entry.createReader();
  for (let batch; (batch = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
    await Promise.all(batch.map(addEntry));
  }
}

function setSending(sending) {
  byId("sending").hidden = byId("cancel").hidden = !sending;
  form.querySelector(".primary").disabled = sending;
  if (!sending) request = null;
}

function send() {
  if (request) return;
  if (!text.value.trim() && !files.length) return complain("Paste a log or an error, or choose a file.");
  const limit = Number(form.dataset.limitMb);
  if (totalBytes() > limit * MB) {
    return complain(`That is ${size(totalBytes())}, over this server’s limit of ${limit} MB. Compress it first.`);
  }
  const body = new FormData();
  if (text.value.trim()) body.append("files", new Blob([text.value.replaceAll(RETURN_MARK, "\r")]), "pasted text");
  for (const { path, file } of files) body.append("files", file, path);

  const sent = (request = new XMLHttpRequest());
  sent.open("POST", form.action);
  sent.setRequestHeader("Accept", "application/json");
  sent.responseType = "json";
  sent.upload.onprogress = ({ loaded, total }) => {
    progress.value = loaded / total;
    byId("stage").textContent = `Sent ${size(loaded)} of ${size(total)}`;
  };
  sent.upload.onload = () => {
    progress.removeAttribute("value");
    byId("stage").textContent = "Reading the log…";
  };
  sent.onload = () => {
    if (!sent.response?.url) {
      return complain(sent.response?.detail ?? `The server, or a proxy before it, answered ${sent.status}.`);
    }
    // It is stored, so the form stays locked while the result loads, and there is nothing left to cancel.
    sent.onloadend = null;
    byId("cancel").hidden = true;
    location.assign(sent.response.url);
  };
  sent.onerror = () => complain("The upload did not get through. What you entered is still here.");
  sent.onloadend = () => setSending(false);
  complain("");
  progress.value = 0;
  byId("stage").textContent = "Sending…";
  setSending(true);
  sent.send(body);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  adding.then(send);
});
addEventListener("pageshow", (event) => event.persisted && setSending(false));
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
function takePaste(event, pasted) {
  if (pasted.length > LONGEST_PASTE) {
    event.preventDefault();
    choose([add(new File([pasted], `pasted text ${files.length + 1}`))]);
  } else if (/\r(?!\n)/.test(pasted)) {
    event.preventDefault();
    const marked = pasted.replace(/\r+\n?/g, (returns) => (returns.endsWith("\n") ? "\n" : RETURN_MARK));
    text.setRangeText(marked, text.selectionStart, text.selectionEnd, "end");
  }
}
text.addEventListener("paste", (event) => takePaste(event, event.clipboardData.getData("text/plain")));
// Text that is inserted whole, as by an input method, fires no paste.
text.addEventListener("beforeinput", (event) => event.inputType === "insertText" && takePaste(event, event.data ?? ""));
for (const input of form.querySelectorAll("[type=file]")) {
  input.addEventListener("change", () => {
    choose([...input.files].map((file) => add(file, file.webkitRelativePath)));
    input.value = "";
  });
}
byId("clear").addEventListener("click", () => {
  files = [];
  byPath.clear();
  leftOut = tablesLeftOut = 0;
  showChosen();
  text.focus();
});
byId("cancel").addEventListener("click", () => {
  request?.abort();
  text.focus();
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  if (!items.length) return;
  event.preventDefault();
  const reading = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry ? addEntry(entry) : add(item.getAsFile());
  });
  choose(reading);
});
