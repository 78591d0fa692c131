// Where the Data page is: a partition, a query and a page of its results. The address holds it all.

const storageName = 'kindred-place';
const link = document.querySelector('header nav a[href="#data"]');
link.href = sessionStorage.getItem(storageName) ?? '#data';

/** The project is null if the address does not say, and the page counts from 0. */
export function readPlace(parameters) {
  const text = (name) => parameters.get(name) ?? '';
  const page = /^[1-9]\d{0,6}$/.test(text('page')) ? Number(text('page')) - 1 : 0;
  return { project: parameters.get('project'), database: text('database'), namespace: text('namespace'), q: text('q'), page };
}

export function addressOf({ project, database, namespace, q, page }) {
  const given = Object.entries({ database, namespace, q, page: page && page + 1 }).filter(([, value]) => value);
  return `#data?${new URLSearchParams([['project', project ?? ''], ...given])}`;
}

export const partitionOf = (place) => ({ projectId: place.project ?? '', databaseId: place.database, namespaceId: place.namespace });

/** Makes the link to the Data page lead back to a place. */
export function remember(place) {
  link.href = addressOf(place);
  sessionStorage.setItem(storageName, addressOf(place));
}
