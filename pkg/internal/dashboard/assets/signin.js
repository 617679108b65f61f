// Asks for a token when the API does.

import { token } from "./api.js";

const form = document.querySelector("#sign-in");
const input = document.querySelector("#token");
const signOut = document.querySelector("#sign-out");

export const isAsking = () => !form.hidden;

// askForToken shows the form, and why the last token was refused if there was one.
export function askForToken(refusal) {
  document.querySelector("#refusal").textContent = token.get() ? refusal.message : "";
  token.forget();
  [form.hidden, signOut.hidden] = [false, true];
  input.focus();
}

export function onSignIn(listener) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    form.reset();
    [form.hidden, signOut.hidden] = [true, false];
    listener();
  });
}

signOut.hidden = !token.get();
signOut.addEventListener("click", () => {
  token.forget();
  location.reload();
});
