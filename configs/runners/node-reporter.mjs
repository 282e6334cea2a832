// A JUnit reporter for `node --test`. Node's own does not say which file a test is in.
import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';

const escaped = (text) =>
  String(text)
    .replace(/[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g, '')
    .replace(/[&<>"\n]/g, (found) => `&#${found.charCodeAt(0)};`);
const pathOf = (file = '') => relative('.', file.startsWith('file:') ? fileURLToPath(file) : file);

function testcase(file, name, tag, message = '', detail = '') {
  const result = tag ? `<${tag} message="${escaped(message)}">${escaped(detail)}</${tag}>` : '';
  return `<testcase classname="${escaped(file)}" name="${escaped(name)}">${result}</testcase>\n`;
}

export default async function* report(events) {
  const titles = [];
  const printed = new Map();
  yield '<testsuites><testsuite>\n';
  for await (const { type, data } of events) {
    const file = pathOf(data?.file);
    if (type === 'test:stderr') printed.set(file, (printed.get(file) ?? '').slice(-20000) + data.message);
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const { error, type: kind } = data.details;
    const cause = error?.cause ?? error;
    const said = cause?.message === undefined ? cause : `${cause.name}: ${cause.message}`;
    const name = [...titles.slice(0, data.nesting), data.name].join(' > ');
    if (data.nesting === 0 && pathOf(data.name) === file) {
      const output = printed.get(file) ?? '';
      const thrown = output.match(/^\w*Error\b.*/m)?.[0] ?? 'The file ended with an error.';
      if (error && error.failureType !== 'subtestsFailed') yield testcase(file, file, 'error', thrown, output);
    } else if (kind === 'suite') {
      if (error && error.failureType !== 'subtestsFailed') yield testcase(file, file, 'error', said, cause.stack);
    } else if (data.skip !== undefined || data.todo !== undefined) {
      yield testcase(file, name, 'skipped');
    } else {
      yield testcase(file, name, error && 'failure', said, cause?.stack);
    }
  }
  yield '</testsuite></testsuites>\n';
}
