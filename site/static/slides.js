// The address ends in #slide.screen, so a reload or a link returns to the same place.
const slides = [...document.querySelectorAll("section")];
const clamp = (value, last) => Math.max(0, Math.min(value || 0, last));
let slide = 0;
let screen = 0;

const box = () => slides[slide].querySelector(".screens");
const screens = () => Math.round(box().scrollWidth / box().clientWidth);

function show(toSlide, toScreen) {
  slide = clamp(toSlide, slides.length - 1);
  slides.forEach((each, i) => (each.hidden = i !== slide));
  screen = clamp(toScreen, screens() - 1);
  box().scrollLeft = screen * box().getBoundingClientRect().width;
  const part = screens() > 1 ? ` (${screen + 1} of ${screens()})` : "";
  document.querySelector("output").value = `${slide + 1} / ${slides.length}${part}`;
  history.replaceState(null, "", `#${slide + 1}.${screen + 1}`);
}

function forward() {
  if (screen < screens() - 1) show(slide, screen + 1);
  else if (slide < slides.length - 1) show(slide + 1, 0);
}

function back() {
  if (screen > 0) show(slide, screen - 1);
  else if (slide > 0) show(slide - 1, Infinity);
}

function toggleAnswers() {
  for (const fold of box().querySelectorAll("details")) fold.open = !fold.open;
}

// The site's own theme button keeps its choice under the same name.
function toggleTheme() {
  const isDark = getComputedStyle(document.body).colorScheme === "dark";
  localStorage.theme = document.body.dataset.theme = isDark ? "light" : "dark";
}

const isEnlarged = () => document.querySelector("dialog[open]");

const keys = {
  ArrowRight: forward, ArrowDown: forward, PageDown: forward, " ": forward,
  ArrowLeft: back, ArrowUp: back, PageUp: back,
  Home: () => show(0, 0),
  End: () => show(Infinity, Infinity),
  a: toggleAnswers,
  t: toggleTheme,
  f: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
};

addEventListener("keydown", (event) => {
  const action = keys[event.key] ?? keys[event.key.toLowerCase()];
  if (!action || event.altKey || event.ctrlKey || event.metaKey || isEnlarged()) return;
  event.preventDefault();
  action();
});
document.querySelector("#back").onclick = back;
document.querySelector("#forward").onclick = forward;
document.querySelector("#theme").onclick = toggleTheme;

// A touch that the browser takes for scrolling or zooming is cancelled, and never comes up.
const SWIPE_PX = 50;
let touchedAt = 0;
addEventListener("pointerdown", (event) => {
  if (event.isPrimary) touchedAt = event.clientX;
});
addEventListener("pointerup", (event) => {
  if (event.pointerType === "mouse" || !event.isPrimary || isEnlarged()) return;
  if (event.clientX < touchedAt - SWIPE_PX) forward();
  if (event.clientX > touchedAt + SWIPE_PX) back();
});

const followAddress = () => {
  const [toSlide, toScreen] = location.hash.slice(1).split(".");
  show(toSlide - 1, toScreen - 1);
};
// Not before: a phone resizes the page while it loads, and that would overwrite the address.
addEventListener("load", () => {
  followAddress();
  addEventListener("hashchange", followAddress);
  for (const type of ["resize", "toggle"]) addEventListener(type, () => show(slide, screen), true);
});
