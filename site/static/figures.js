// A click, a tap or Enter enlarges a figure. Another, or Escape, puts it back.
function enlarge(figure) {
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  const copy = Object.assign(new Image(), { src: figure.src, alt: figure.alt });
  const button = Object.assign(document.createElement("button"), { textContent: "✕", ariaLabel: "Close" });
  dialog.append(copy, button);
  dialog.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.appendChild(dialog).showModal();
}

for (const figure of document.querySelectorAll(":is(article, section) img")) {
  figure.tabIndex = 0;
  figure.onclick = () => enlarge(figure);
  figure.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // or the same press would reach the button that closes it
    enlarge(figure);
  };
}
