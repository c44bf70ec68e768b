// A file field forgets its files when more are chosen, but a job's files may lie in several folders.

for (const input of document.querySelectorAll("[type=file]")) {
  let chosen = [];
  input.addEventListener("change", () => {
    const all = new DataTransfer();
    for (const file of [...chosen, ...input.files]) all.items.add(file);
    chosen = [...all.files];
    input.files = all.files;
  });
  input.form.addEventListener("reset", () => (chosen = []));
}
