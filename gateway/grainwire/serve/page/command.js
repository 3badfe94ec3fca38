// The one place that writes a command for the reader to paste, so that it acts on this store.

const ON_A_HUB = /^(get|query|stats|trace|verify)\b/; // the rest are run on a gateway

let gateway = {};

/** `data` is the folder, quoted by the server. A hub's URL is a secret, so it is never shown. */
export const useStore = ({ data, is_hub }) => (gateway = { data, is_hub });

/** A name as one word of a shell's. */
export const quoted = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;

/** command("device log pump"). The demo makes a store of its own. */
export function command(words) {
  const store = gateway.is_hub ? ON_A_HUB.test(words) && "HUB_URL" : gateway.data;
  const isPlaced = !store || words.startsWith("demo") || words.includes(" --data ");
  return `grainwire ${words}${isPlaced ? "" : ` --data ${store}`}`;
}
