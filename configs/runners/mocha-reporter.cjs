// A reporter for Mocha. Its own stop at a file that does not load, and do not all name a test's file.
const { realpathSync, writeFileSync } = require('node:fs');
const { createRequire } = require('node:module');
const { relative } = require('node:path');

const root = realpathSync('.');
// The round trip replaces lone surrogates, which JSON readers refuse.
const text = (value = '') => Buffer.from(String(value)).toString().replace(/\x1b\[[0-9;]*m/g, '');
// Each case by the file, hook or test that it is of. A test can fail after it has passed.
const cases = new Map();

function failure(id, outcome, error) {
  const message = error?.message === undefined ? error : `${error.name}: ${error.message}`;
  return { id: text(id), outcome, message: text(message), detail: text(error?.stack) };
}

function idOf(item, file) {
  const titles = item.titlePath().join(' > ');
  return titles ? `${relative(root, file)}::${titles}` : relative(root, file);
}

function caseOfFailure(item, error) {
  if (item.type === 'test') return failure(idOf(item, item.file ?? '.'), 'failed', error);
  const file = item.parent?.file ?? item.ctx?.currentTest?.file;
  if (item.type === 'hook' && file && !item.parent.root) {
    // Mocha leaves out the rest of a group whose hook fails. The group's error stands for them.
    return { ...failure(idOf(item.parent, file), 'error', error), group: true };
  }
  if (item.type === 'hook') return failure('.', 'error', error);
  // Named by its message, so that one that was there at the start excuses no other.
  const gist = String(error?.message).split('\n')[0].replace(/\d+/g, 'N').slice(0, 80);
  return failure(`Unhandled error: ${gist}`, 'error', error);
}

// Makes a file that does not load one failure, and lets the others run.
function loadFilesSeparately(Mocha) {
  const load = Mocha.prototype.loadFilesAsync;
  Mocha.prototype.loadFilesAsync = async function (...options) {
    const files = this.files;
    for (const file of files) {
      this.files = [file];
      try {
        await load.apply(this, options);
      } catch (error) {
        cases.set(file, failure(relative(root, file), 'error', error));
      }
    }
    this.files = files;
  };
}

const mocha = createRequire(realpathSync(process.argv[1]))('mocha');
loadFilesSeparately(mocha.default ?? mocha);

module.exports = class Reporter {
  constructor(runner) {
    runner.on('pass', (test) => {
      if (!cases.has(test)) cases.set(test, { id: text(idOf(test, test.file)), outcome: 'passed' });
    });
    runner.on('pending', (test) => {
      const id = text(idOf(test, test.file));
      cases.set(test, { id, outcome: 'skipped', marked: !test.fn });
    });
    runner.on('fail', (item, error) => cases.set(item, caseOfFailure(item, error)));
  }

  // Keeps failures out of the exit status, which then shows whether anything else is wrong.
  done(_, exit) {
    writeFileSync(process.env.REPORT, JSON.stringify([...cases.values()]));
    exit(0);
  }
};
