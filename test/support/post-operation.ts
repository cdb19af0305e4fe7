/** Calls an operation as the page does. `url` is the link that `squads ui` prints. */
export function postOperation(url: URL, operation: string, input: unknown) {
  return fetch(`${url.origin}/api/${operation}`, {
    method: "POST",
    headers: { authorization: `Bearer ${url.hash.replace("#token=", "")}` },
    body: JSON.stringify(input),
  });
}
