// Copy buttons, links to lines that are folded away, and a guard against sending a form twice.

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page on plain HTTP, as many internal ones are, has no clipboard API.
  const focused = document.activeElement;
  const field = Object.assign(document.createElement("textarea"), { value: text, className: "unseen" });
  focused.after(field);
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  focused.focus();
  if (!copied) throw new Error("The browser refused to copy.");
}

for (const button of document.querySelectorAll("[data-copy], [data-copy-link]")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    button.focus();
    const outcome = await copy(button.dataset.copy ?? location.href).then(() => "Copied", () => "Could not copy");
    button.style.minWidth = `${button.offsetWidth}px`;
    button.textContent = document.getElementById("announce").textContent = outcome;
    setTimeout(() => (button.textContent = label), 1500);
  });
}

function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  const fold = target?.closest("details");
  if (fold && !fold.open) {
    fold.open = true;
    target.scrollIntoView();
  }
}
addEventListener("hashchange", () => unfold(location.hash));
// A link to the line that the address already names changes no hash.
addEventListener("click", ({ target }) => unfold(target.closest?.("a[href^='#']")?.hash ?? ""));
unfold(location.hash);

// No event tells that someone has stopped a page from loading, so the guard also ends by itself.
const GUARD_MS = 10_000;
const release = (form) => form?.removeAttribute("aria-busy");
addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.method !== "post") return;
  // The buttons stay enabled, as a disabled one would not send its value.
  if (form.hasAttribute("aria-busy")) return event.preventDefault();
  form.setAttribute("aria-busy", "true");
  setTimeout(release, GUARD_MS, form);
});
addEventListener("pageshow", () => document.querySelectorAll("form[aria-busy]").forEach(release));
