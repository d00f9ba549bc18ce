<?php
// What a customer may type. Each function gives the value, or null if it is not valid.

declare(strict_types=1);

// Those that the worker's fonts have.
const SCRIPTS = '\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}\p{Devanagari}\p{Thai}\p{Georgian}'
    . '\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}';

const RULES = [
    'customer' => 'Give a name of up to 50 characters, without emoji. We can print Latin, Greek, Cyrillic, Arabic, '
        . 'Hebrew, Devanagari, Thai, Georgian, Chinese, Japanese and Korean.',
    'amount' => 'Give an amount from 1 to 1,000,000, such as 5000 or 5000.50.',
    'months' => 'Give a whole number of months from 1 to 360.',
];

function read_customer(string $typed): ?string
{
    $name = trim((string) preg_replace('/[\s\p{Z}]+/u', ' ', $typed));
    // Also ASCII, common signs, accents, the joiners of Persian and Hindi, direction marks, and the long vowel of kana.
    $others = ' -~\xA1-\xBF\p{P}\x{2BB}\x{2BC}\x{300}-\x{36F}\x{200C}-\x{200F}\x{20AC}\x{2122}\x{30FC}';
    return preg_match('/^[' . SCRIPTS . $others . ']{1,50}$/uD', $name) ? $name : null;
}

function read_amount(string $typed): ?float
{
    // 5.000 is refused: it is five thousand in some countries.
    $is_plain = preg_match('/^(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d{0,2})?$/D', trim($typed));
    $amount = (float) str_replace(',', '', $typed);
    return $is_plain && $amount >= 1 && $amount <= 1_000_000 ? $amount : null;
}

function read_months(string $typed): ?int
{
    $months = (int) $typed;
    return preg_match('/^\d+(\.0{0,2})?$/D', trim($typed)) && $months >= 1 && $months <= 360 ? $months : null;
}
