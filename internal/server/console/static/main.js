// Shows the page that the address names.
import { showChanges } from './changes.js';
import { showCluster } from './cluster.js';
import { showData } from './data.js';
import { fill, latestOnly } from './dom.js';
import { showLab } from './lab.js';

const pages = new Map([['#data', showData], ['#changes', showChanges], ['#cluster', showCluster], ['#lab', showLab]]);
const newSignal = latestOnly();

function route() {
  const [asked, ...parameters] = location.hash.split('?');
  const name = pages.has(asked) ? asked : '#data';
  for (const link of document.querySelectorAll('header nav a')) {
    const current = link.hash.split('?')[0] === name;
    link.ariaCurrent = current ? 'page' : null;
    if (current) document.title = `${link.textContent} · Kindred`;
  }
  pages.get(name)(document.querySelector('main'), new URLSearchParams(parameters.join('?')), newSignal());
}

fill(document.getElementById('node'), location.host);
addEventListener('hashchange', route);
route();
