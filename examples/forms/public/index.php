<?php

declare(strict_types=1);

require __DIR__ . '/../order.php';
require __DIR__ . '/../quotes.php';

const AGAIN = '<p><a href="?">Ask for a new quote</a>';

function page(int $status, string $html, int $refresh = 0): never
{
    http_response_code($status);
    $meta = $refresh ? "<meta http-equiv=refresh content=$refresh>" : '';
    exit(<<<HTML
        <!doctype html><html lang=en><meta charset=utf-8>
        <meta name="viewport" content="width=device-width, initial-scale=1">$meta
        <title>Loan quote</title><link rel=stylesheet href=style.css>
        <h1>Loan quote</h1>$html
        HTML);
}

/** The form with what was typed, and under each field that is wrong its problem. */
function form(int $status, array $typed, array $problems = []): never
{
    $field = function (string $name, string $attributes) use ($typed, $problems): string {
        $value = htmlspecialchars((string) $typed[$name]);
        $end = isset($problems[$name]) ? " aria-invalid=true><small>$problems[$name]</small>" : '>';
        return '<p><label>' . ucfirst($name) . " <input name=$name value=\"$value\" $attributes required$end</label>";
    };
    $percent = htmlspecialchars(setting('INTEREST_PERCENT'));
    $rate = $percent === '' ? 'The quote states the interest rate.' : "Interest is $percent% a year, charged monthly.";
    page($status, <<<HTML
        <p>$rate
        <form method=post action="?">
          {$field('customer', 'maxlength=50 dir=auto autocomplete=name')}
          {$field('amount', 'inputmode=decimal')}
          {$field('months', 'type=number min=1 max=360')}
          <p><button>Make the quote</button>
        </form>
        HTML);
}

set_exception_handler(function (Throwable $error): never {
    error_log((string) $error);
    page(500, '<p>Something went wrong on our side. Please try again soon.' . AGAIN, isset($_GET['quote']) ? 5 : 0);
});

if ($_SERVER['REQUEST_METHOD'] === 'POST') {
    $typed = [];
    foreach (array_keys(RULES) as $name) {
        $typed[$name] = (string) filter_input(INPUT_POST, $name);
    }
    $order = [
        'customer' => read_customer($typed['customer']),
        'amount' => read_amount($typed['amount']),
        'months' => read_months($typed['months']),
    ];
    if ($problems = array_intersect_key(RULES, array_filter($order, is_null(...)))) {
        form(422, $typed, $problems);
    }
    header('Location: ?quote=' . order_quote(connect(), ...$order), true, 303);
    exit;
}

if (!isset($_GET['quote'])) {
    form(200, ['customer' => '', 'amount' => 10000, 'months' => 24]);
}

$id = (string) filter_input(INPUT_GET, 'quote');
$quote = find_quote(connect(), $id) ?? page(404, '<p>There is no such quote.' . AGAIN);

if ($quote['state'] === 'succeeded' && isset($_GET['pdf'])) {
    $file = storage() . '/' . $quote['path'];
    is_file($file) || page(404, '<p>The file is gone.' . AGAIN);
    header('Content-Type: application/pdf');
    header('Content-Disposition: attachment; filename="quote.pdf"');
    readfile($file);
    exit;
}

// A rare character of a known script, or a name too wide for its box. Only the customer can mend those.
if ($quote['state'] === 'failed' && in_array($quote['error_code'], ['undrawable', 'text_too_long'])) {
    form(200, $quote, ['customer' => 'We could not print this name. Please shorten it, or spell it another way.']);
}

$h = htmlspecialchars(...);
[$news, $refresh] = match ($quote['state']) {
    'succeeded' => ["<a href=\"?quote={$h($id)}&amp;pdf\">download the PDF</a>.", 0],
    'queued', 'running' => ['in the works.', 1],
    default => ["{$h($quote['state'])} ({$h($quote['error_code'] ?? 'by hand')}), and waiting for our staff.", 3],
};
page(200, "<p>For {$h($quote['customer'])}: $news" . AGAIN, $refresh);
