// Writing an entity that is being edited, so that nothing is overwritten unseen, and nothing is stored twice.
import { lookup, mutate, unknownOutcome, write } from './api.js';
import { keyLiteral } from './keys.js';
import { differences, merge } from './merge.js';

export const propertiesOf = (found) => new Map(Object.entries(found?.entity.properties ?? {}));

export class Draft {
  /** The properties of each write whose outcome is unknown. */
  sent = [];

  /** found is the version that the edit began from, if the entity exists. */
  constructor(partition, found) { Object.assign(this, { partition, found }); }

  /** Gives a key its ID before anything is written under it, so that a second attempt finds the first. */
  async complete(key) {
    const { id, name } = key.path.at(-1);
    if (id || name) return key;
    const { keys } = await write(this.partition, 'allocateIds', { keys: [key] });
    this.allocated = keyLiteral(keys[0]);
    return keys[0];
  }

  /**
   * Writes properties, if the entity is still the version found. Returns {written}, {deleted}, or else the result of
   * a merge with the newer version, on which the draft is then based.
   */
  async write(key, properties) {
    if (await this.send(key, properties)) return { written: true };
    const [newer] = await lookup(this.partition, [key]);
    if (!newer) return { deleted: true };
    const matches = (mine) => differences(mine, propertiesOf(newer)).length === 0;
    // A browser resends by itself when a connection breaks, so even a first attempt can meet its own write.
    if (matches(properties)) return { written: true };
    const own = this.found || keyLiteral(key) === this.allocated || this.sent.some(matches);
    if (!own) throw new Error('Nothing was written: an entity with this key already exists.');
    return this.rebase(newer, properties);
  }

  /** Reports whether the write applied. */
  async send(key, properties) {
    const entity = { key, properties: Object.fromEntries(properties) };
    try {
      return !(await mutate(this.partition, this.found ? { upsert: entity, baseVersion: this.found.version } : { insert: entity })).conflictDetected;
    } catch (error) {
      if (error.status === 'ALREADY_EXISTS') return false;
      if (!unknownOutcome(error)) throw error;
      this.sent.push(properties);
      throw new Error(`This may or may not have been saved. Saving again is safe.\n${error.message}`);
    }
  }

  /** Deletes the version found. If there is a newer one, it stays, and is returned. */
  async delete() {
    const { entity: { key }, version } = this.found;
    const result = await mutate(this.partition, { delete: key, baseVersion: version }).catch((error) => {
      throw unknownOutcome(error) ? new Error(`This may or may not have been deleted. Deleting again is safe.\n${error.message}`) : error;
    });
    return result.conflictDetected ? (await lookup(this.partition, [key]))[0] : undefined;
  }

  /** Bases the draft on a newer version, and returns the merge of the properties with it. */
  rebase(newer, properties) {
    const theirs = propertiesOf(newer);
    const outcome = merge(propertiesOf(this.found), properties, theirs, this.sent);
    [this.found, this.sent] = [newer, []];
    return { ...outcome, theirs };
  }
}
