// The theme follows the system's until the button chooses one.

const button = document.querySelector("#theme");
const system = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (localStorage.getItem("kds-theme") ?? (system.matches ? "dark" : "light")) === "dark";

function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  button.textContent = isDark() ? "Light" : "Dark";
  button.setAttribute("aria-label", `${button.textContent} theme`);
}

button.addEventListener("click", () => {
  localStorage.setItem("kds-theme", isDark() ? "light" : "dark");
  apply();
});
system.addEventListener("change", apply);
apply();
