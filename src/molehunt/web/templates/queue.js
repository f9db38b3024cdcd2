// The queue has one current row, which both the pointer and the keyboard focus select.
const rows = [...document.querySelectorAll(".cases li")];
const getCurrentRow = () => document.querySelector(".cases li.current");
const focusRow = (row, options) => row?.querySelector("a").focus(options);

function selectRow(row) {
  getCurrentRow()?.classList.remove("current");
  row.classList.add("current");
}

for (const row of rows) {
  row.addEventListener("focusin", () => selectRow(row));
  row.addEventListener("pointermove", () => {
    selectRow(row);
    if (!row.contains(document.activeElement) && !document.activeElement.matches("input")) {
      focusRow(row, { preventScroll: true });
    }
  });
  row.addEventListener("submit", () => sessionStorage.setItem("queue-scroll", scrollY));
}

if (rows.length) {
  if (getCurrentRow()) scrollTo(0, Number(sessionStorage.getItem("queue-scroll")));
  sessionStorage.removeItem("queue-scroll");
  selectRow(getCurrentRow() ?? rows[0]);
  focusRow(getCurrentRow());
}
