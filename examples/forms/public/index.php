<?php

declare(strict_types=1);

require __DIR__ . '/../quotes.php';

function page(int $status, string $html): never
{
    http_response_code($status);
    exit("<!doctype html><html lang=en><meta charset=utf-8><title>Loan quote</title><h1>Loan quote</h1>$html");
}

function whole_number(string $name, int $most): int|false|null
{
    return filter_input(INPUT_POST, $name, FILTER_VALIDATE_INT, ['options' => ['min_range' => 1, 'max_range' => $most]]);
}

if ($_SERVER['REQUEST_METHOD'] === 'POST') {
    $customer = trim((string) filter_input(INPUT_POST, 'customer'));
    $amount = whole_number('amount', 1_000_000);
    $months = whole_number('months', 360);
    if (!preg_match('/^\P{C}{1,50}$/uD', $customer) || !$amount || !$months) {
        page(422, '<p>Give a name of up to 50 characters, an amount up to 1,000,000, and up to 360 months.');
    }
    header('Location: ?quote=' . order_quote(connect(), $customer, $amount, $months), true, 303);
    exit;
}

if (!isset($_GET['quote'])) {
    page(200, <<<HTML
        <form method=post>
          <p><label>Customer <input name=customer maxlength=50 required></label>
          <p><label>Amount <input name=amount type=number min=1 max=1000000 value=10000 required></label>
          <p><label>Months <input name=months type=number min=1 max=360 value=24 required></label>
          <p><button>Make the quote</button>
        </form>
        HTML);
}

$id = (string) filter_input(INPUT_GET, 'quote');
$quote = find_quote(connect(), $id) ?? page(404, '<p>There is no such quote.');

if ($quote['state'] === 'succeeded' && isset($_GET['pdf'])) {
    $file = setting('FILESYSTEM_ROOT') . '/' . $quote['path'];
    is_file($file) || page(404, '<p>The file is gone.');
    header('Content-Type: application/pdf');
    header('Content-Disposition: attachment; filename="quote.pdf"');
    readfile($file);
    exit;
}

$h = htmlspecialchars(...);
page(200, "<p>For {$h($quote['customer'])}: " . match ($quote['state']) {
    'succeeded' => "<a href=\"?quote={$h($id)}&amp;pdf\">download the PDF</a>.",
    'queued', 'running' => 'in the works. <meta http-equiv=refresh content=1>',
    default => "{$h($quote['state'])} ({$h($quote['error_code'] ?? 'by hand')}), and waiting for our staff.",
});
