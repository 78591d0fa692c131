// The tests share one process, and so one browser.
import './access.js';
import './changes.js';
import './cluster.js';
import './data.js';
import './editor.js';
import './lab.js';
import './values.js';
import './versions.js';
