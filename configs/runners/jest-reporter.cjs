// A reporter for Jest, so that the project needs no package for one.
const { realpathSync, writeFileSync } = require('node:fs');
const { relative } = require('node:path');

// The round trip replaces lone surrogates, which JSON readers refuse.
const text = (value = '') => Buffer.from(String(value)).toString().replace(/\x1b\[[0-9;]*m/g, '');

function failure(id, outcome, printed) {
  const detail = text(printed);
  // What follows the message is the frames, or the lines of source around the failure.
  // Before a syntax error comes a page of advice.
  const gist = detail.replace(/^[^]*?Jest encountered an unexpected token[^]*?Details:/, '');
  const message = gist.split(/\n\s*(?:at |>? *\d+ \|)/)[0].replace(/^\s*● .*\n/, '').trim();
  return { id, outcome, message, detail };
}

function* casesOf(file) {
  const path = relative(realpathSync('.'), file.testFilePath);
  if (file.testExecError) yield failure(path, 'error', file.failureMessage ?? file.testExecError.message);
  for (const test of file.testResults) {
    const id = text(`${path}::${[...test.ancestorTitles, test.title].join(' > ')}`);
    if (test.status === 'failed') yield failure(id, 'failed', test.failureMessages[0]);
    else if (test.status === 'passed') yield { id, outcome: 'passed' };
    else yield { id, outcome: 'skipped', marked: true };
  }
}

module.exports = class Reporter {
  onRunComplete(_, results) {
    writeFileSync(process.env.REPORT, JSON.stringify(results.testResults.flatMap((file) => [...casesOf(file)])));
    // Keep failures out of the exit status, which then shows whether anything else is wrong.
    if (results.numFailedTests) results.snapshot.failure = false;
    results.numFailedTests = 0;
    results.numRuntimeErrorTestSuites = 0;
  }
};
