// Pinned columns stay in view as the job list scrolls, each to the right of those before it.

function pin() {
  const table = document.querySelector("table.jobs");
  let left = 0;
  for (const heading of table?.querySelectorAll("th.pinned") ?? []) {
    for (const cell of table.querySelectorAll(`.pinned:nth-child(${heading.cellIndex + 1})`)) {
      cell.style.left = `${left}px`;
    }
    left += heading.getBoundingClientRect().width;
  }
}

pin();
addEventListener("resize", pin);
document.addEventListener("swapped", pin);
