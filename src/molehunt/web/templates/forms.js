// Forms: each is submitted once, no text is truncated, and a note's draft outlives navigation within its tab.
let isSubmitting = false;
addEventListener("pageshow", () => (isSubmitting = false));

// The second click of a double click may reach the next page, where the same button belongs to another case.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});
document.addEventListener("submit", (event) => {
  if (!event.target.elements.who || event.submitter?.value === "export") return; // a download keeps the page
  if (isSubmitting) event.preventDefault();
  isSubmitting = true;
});

if ("recorded" in document.body.dataset) sessionStorage.removeItem(sessionStorage.getItem("submitted-draft"));
sessionStorage.removeItem("submitted-draft");

if (noteField) {
  const draftKey = `draft ${new URL(noteField.form.action).pathname} ${noteField.form.elements.who.value}`;
  noteField.value = sessionStorage.getItem(draftKey) ?? noteField.value;
  noteField.addEventListener("input", () => sessionStorage.setItem(draftKey, noteField.value));
  noteField.form.addEventListener("submit", () => sessionStorage.setItem("submitted-draft", draftKey));
}

for (const field of document.querySelectorAll("[data-max-length]")) {
  const validateLength = () => {
    const [length, maxLength] = [[...field.value.trim()].length, Number(field.dataset.maxLength)];
    const counts = [length, maxLength].map((count) => count.toLocaleString("en"));
    field.setCustomValidity(length > maxLength ? `This text has ${counts[0]} characters. The limit is ${counts[1]}.` : "");
    field.form.querySelector(".length-error").textContent = field.validity.customError ? field.validationMessage : "";
  };
  field.addEventListener("input", validateLength);
  validateLength();
}
