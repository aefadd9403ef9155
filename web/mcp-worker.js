// Makes one request to an MCP server and posts back its reply. The page's own policy lets it call
// only trit; this file is served with one that lets it call others, and run nothing further.

onmessage = async ({ data: { url, headers, body } }) => {
  try {
    const response = await fetch(url, {
      method: "POST",
      headers,
      body,
      credentials: "omit",
      redirect: "error",
    });
    postMessage({ status: response.status, headers: [...response.headers] });
    const reader = response.body?.getReader();
    for (let piece; reader && !(piece = await reader.read()).done; ) postMessage({ bytes: piece.value });
    postMessage({ done: true });
  } catch {
    postMessage({ failed: true });
  }
};
