// Holds an upload back while the sign-in is checked, and renews that in place, since no other page could keep the files.

const template = document.getElementById("sign-in-again");
const UNAUTHORIZED = 401;
let checking = false;
let cleared = false;

// If the server cannot be reached, the upload itself says so.
const hasEnded = () =>
  fetch(template.dataset.check, { cache: "no-store" }).then(({ status }) => status === UNAUTHORIZED, () => false);

async function problemWith(form) {
  try {
    const body = new URLSearchParams(new FormData(form));
    const { status } = await fetch(form.action, { method: "POST", body, redirect: "manual" });
    if (status === UNAUTHORIZED) return "That is not the token.";
    return (await hasEnded()) ? "That did not sign you in. The browser must accept this site’s cookie." : "";
  } catch {
    return "The server did not answer.";
  }
}

// Resolves to whether the visitor signed in.
function askForToken() {
  const dialog = document.body.appendChild(template.content.firstElementChild.cloneNode(true));
  const problem = dialog.querySelector(".problem");
  dialog.addEventListener("submit", async (event) => {
    if (event.submitter?.formMethod === "dialog") return;
    event.preventDefault();
    problem.textContent = await problemWith(event.target);
    problem.hidden = !problem.textContent;
    if (problem.hidden) dialog.close("signed in");
  });
  dialog.showModal();
  return new Promise((done) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      done(Boolean(dialog.returnValue));
    });
  });
}

async function holdUpload(event) {
  if (cleared || event.target.enctype !== "multipart/form-data") return;
  event.preventDefault();
  event.stopPropagation();
  if (checking) return;
  checking = true;
  cleared = !(await hasEnded()) || (await askForToken());
  if (cleared) event.target.requestSubmit(event.submitter);
  checking = cleared = false;
}
addEventListener("submit", holdUpload, { capture: true });

// The back button shows a page from the browser's cache without asking the server.
const SIGNED_OUT = `signed out of ${template.dataset.check}`;
document.querySelector(".sign-out").addEventListener("submit", () => sessionStorage.setItem(SIGNED_OUT, "yes"));
addEventListener("pageshow", async () => {
  if (!sessionStorage.getItem(SIGNED_OUT)) return;
  if (await hasEnded()) location.reload();
  else sessionStorage.removeItem(SIGNED_OUT);
});
