// Calls the REST API that serves the page.

const root = new URL("..", location.href);
const patience = 30_000;

export const token = {
  get: () => sessionStorage.getItem("kds-token"),
  set: (value) => sessionStorage.setItem("kds-token", value),
  forget: () => sessionStorage.removeItem("kds-token"),
};

// Refusal is an error that the API itself answered with.
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// Unreachable means that there was no answer from the API.
export class Unreachable extends Error {}

// queryOf leaves out the parameters that have no value.
export const queryOf = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();

// reader returns a function that calls the API until signal is aborted.
export function reader(signal) {
  return async (path, query = {}) => {
    const url = new URL(path, root);
    url.search = queryOf(query);
    const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
    let response, answer;
    try {
      response = await fetch(url, { headers, cache: "no-store", signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) });
      answer = await response.json();
    } catch (cause) {
      throw new Unreachable(cause.message);
    }
    if (!response.ok) throw new Refusal(response.status, answer.detail ?? response.statusText);
    return answer;
  };
}

// unlessMissing turns a 404 into null, for what a view can do without.
export const unlessMissing = (request) => request.catch((error) => (error.status === 404 ? null : Promise.reject(error)));
