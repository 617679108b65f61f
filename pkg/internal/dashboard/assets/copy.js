// The buttons beside commands.

addEventListener("click", async ({ target }) => {
  if (!target.dataset?.copy) return;
  try {
    await navigator.clipboard.writeText(target.dataset.copy);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  } catch {
    getSelection().selectAllChildren(target.previousSibling); // the browser has refused, so the user copies it
  }
});
