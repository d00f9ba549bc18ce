<?php
// The application's side. It needs no library: a job is a row.

declare(strict_types=1);

function setting(string $name, string $default = ''): string
{
    $text = preg_replace('/^\s*#.*/m', '', file_get_contents(__DIR__ . '/.env'));
    $value = parse_ini_string($text, false, INI_SCANNER_RAW)[$name] ?? '';
    return $value === '' ? $default : $value;
}

function storage(): string
{
    return setting('FILESYSTEM_ROOT', __DIR__ . '/.surefoot/storage');
}

function connect(): PDO
{
    $dsn = sprintf('pgsql:host=%s;port=%s;dbname=%s', setting('DB_HOST'), setting('DB_PORT'), setting('DB_DATABASE'));
    return new PDO($dsn, setting('DB_USERNAME'), setting('DB_PASSWORD'));
}

/** Gives the quote's id. The quote and its job commit together, or neither does. */
function order_quote(PDO $db, string $customer, float $amount, int $months): string
{
    $db->beginTransaction();
    try {
        $job = $db->prepare("insert into surefoot.jobs (kind, payload) values ('quote.render', ?) returning id");
        $job->execute([json_encode(compact('customer', 'amount', 'months'), JSON_THROW_ON_ERROR)]);
        $quote = $db->prepare('insert into quotes (customer, amount, months, job_id) values (?, ?, ?, ?) returning id');
        $quote->execute([$customer, $amount, $months, $job->fetchColumn()]);
    } catch (Throwable $error) {
        $db->rollBack();
        throw $error;
    }
    $db->commit();
    return $quote->fetchColumn();
}

function find_quote(PDO $db, string $id): ?array
{
    if (!preg_match('/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/D', $id)) {
        return null;
    }
    $query = $db->prepare(
        "select q.customer, q.amount, q.months, j.state, j.error_code, j.result ->> 'path' as path
         from quotes q join surefoot.jobs j on j.id = q.job_id where q.id = ?"
    );
    $query->execute([$id]);
    return $query->fetch(PDO::FETCH_ASSOC) ?: null;
}
