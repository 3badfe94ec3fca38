// The one place that writes a command for the reader to paste, so that it acts on this store.

let store = null;

/** What follows `--data`, quoted by the server. */
export const useStore = (data) => (store = data);

/** A name as one word of a shell's. */
export const quoted = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;

/** command("device log pump"). The demo makes a store of its own. */
export function command(words) {
  const isPlaced = !store || /^demo\b| --data /.test(words);
  return `grainwire ${words}${isPlaced ? "" : ` --data ${store}`}`;
}
