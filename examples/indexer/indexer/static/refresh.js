// Keeps the status up to date without a reload, which would empty the search box.
let shown = document.querySelector("main").innerHTML;

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const main = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (main.innerHTML === shown) return;
  shown = main.innerHTML;
  const focused = document.activeElement.closest("tr")?.id;
  document.querySelector("main").replaceWith(main);
  document.getElementById(focused)?.querySelector("button").focus({ preventScroll: true });
}

while (true) {
  await new Promise((resolve) => setTimeout(resolve, 2000));
  if (!document.hidden) await refresh().catch(() => {}); // the server may be restarting
}
