// Calling the service's JSON API.

import { request } from "./session.js";

// A request whose answer was lost keeps its key, so that sending it again does nothing twice.
const idempotencyKeys = new Map();

const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Return the API's answer, or throw an error for the person, whose `cause` is the refusal. */
export async function callApi(method, path, fields) {
  const body = method === "POST" ? JSON.stringify(fields) : undefined;
  let url = path;
  if (method === "DELETE" && fields.seen) {
    url += `?seen=${encodeURIComponent(JSON.stringify(fields.seen))}`;
  }
  const requestText = `${url} ${body}`;
  if (!idempotencyKeys.has(requestText)) idempotencyKeys.set(requestText, randomKey());
  const headers = {
    "Content-Type": "application/json",
    "Idempotency-Key": idempotencyKeys.get(requestText),
  };

  let response;
  let answer;
  try {
    response = await request(url, { method, headers, body });
    answer = await response.json();
  } catch {
    throw new Error("The service did not answer. Nothing you typed is lost: try again.");
  }
  idempotencyKeys.delete(requestText);
  if (!response.ok) throw new Error(`${answer.detail} ${answer.hint}`, { cause: answer });
  return answer;
}
