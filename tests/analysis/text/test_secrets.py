"""In each example, the secrets stand between ⟦ and ⟧, and nothing else may be taken for one."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contextsage.analysis.text.secrets import find_secrets
from contextsage.analysis.text.secrets.answers import find_answer

# All are made up, or are the test numbers that issuers publish.
P, K = "⟦plum7Lantern⟧", f"⟦{'d41f07c2' * 3}⟧"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----"
END = PEM.replace("BEGIN", "END")
BODY = "TWFkZSB1cCwgYW5kIG5vIGtleSBhdCBhbGw0MjQy"

ASSIGNED = [
    f"DB_PASSWORD_PROD={P}",
    f"export PGPASSWORD='{P}'",
    f"SMTP_PASS={P}",
    f"PASSWORD_REPORTS_DB={P}",
    f"spring.datasource.password={P}",
    f"adminPassword2: {P}",
    f"password_confirmation: {P}",
    f"Server=db1;Uid=app;Pwd={P};Database=shop",
    f"https://example.com/in?user=bob&password={P}&next=home",
    f'password: str = "{P}"',
    f'os.environ["DB_PASSWORD"] = "{P}"',
    f"define('DB_PASSWORD', '{P}');",
    f'user.setPassword("{P}")',
    f'page.fill("#password", "{P}")',
    f"**Password:** `{P}`",
    f"Password (temporary): {P}",
    f"CREATE USER bob IDENTIFIED BY '{P}';",
    "ALTER ROLE bob WITH PASSWORD '⟦swordfish⟧';",
    "password: ⟦Autumn2031ing⟧",
    "password: ⟦$Tarling41x⟧",
    "password: ⟦Tr0ub4dor&3⟧",
    "password: ⟦swordfish⟧",
    "password=⟦running⟧",
    '{"password": "⟦correct horse battery staple⟧"}',
    r'{"password": "⟦a\"b9c⟧", "id": 7}',
    rf'{{"body": "{{\"password\": \"{P}\"}}"}}',
    rf'{{"out": "user=bob\nPASS={P}\nport=5432"}}',
    f'{{"passwords": ["{P}", "⟦other9Word⟧"]}}',
    f'{{"password": {{"value": "{P}"}}}}',
    f"BILLING_KEY={K}",
    f"SECRET_KEY_BASE={K}",
    f"stripe_key: {K}",
    f"X-Api-Key: {K}",
    f"GITHUB_TOKEN_CI={K}",
    f"authtoken: {K}",
    f"Authorization: {K}",
    f'{{"token": "{K}"}}',
    f"PROJECT_SECRET={K}",
    f"S3_SECRET={K}",
    "PASSWORD_B64=⟦cGxhaWxhbnRl⟧",
    "[db]\ndb.password = ⟦swordfish⟧",
    f"requirepass {P}",
    f'variable "db_password" {{\n  type    = string\n  default = "{P}"\n}}',
    "APP_SECRET=⟦my_super_secret⟧",
    "JWT_SECRET=⟦not-for-production⟧",
]
PLACED = [
    f"Password:\n{P}",
    f"Here is the password:\n\n```\n{P}\n```",
    f"password: |\n  {P}\nuser: bob",
    f"API key\n{K}\n",
    f"<password>{P}</password>",
    f'<wsse:Password Type="text"><![CDATA[{P}]]></wsse:Password>',
    f'<property name="db.password">{P}</property>',
    f'<add key="DbPassword" value="{P}"/>',
    f"<name>db.password</name>\n<value>{P}</value>",
    f'[{{"name": "DB_PASSWORD", "value": "{P}"}}, {{"name": "HOST", "value": "db1"}}]',
    f'[{{"name": "HOST", "value": "db1"}}, {{"value": "{P}", "name": "DB_PASSWORD"}}]',
    f'{{"Name": "/prod/db/password", "Type": "SecureString", "Value": "{P}"}}',
    f'{{"ParameterKey": "DBPassword", "ParameterValue": "{P}"}}',
    f"env:\n  - name: API_KEY\n    value: {K}\n  - name: HOST\n    value: db1",
    f"user,password\nbob,{P}\nal,⟦swordfish⟧\ncy,\n",
    f"password,user\n{P},bob7x9a",
    f'"id";"Full name";"Password"\r\n"U-1";"Li; Wei";"{P}"\r\n',
    f"id\tapi_key\tplan\nU-1\t{K}\tpro",
    f"| user | password |\n|---|---|\n| bob | `{P}` |\n| al | ⟦swordfish⟧ |",
    f" user | password\n------+---------\n bob  | {P}\n(1 row)",
    f"+----+----+\n| user | password |\n+----+----+\n| bob | {P} |\n+----+----+",
    f"USER   PASSWORD      ROLE\nbob    {P}  admin",
    f"| Field | Value |\n|---|---|\n| Password | {P} |\n| Host | db1prod7 |",
    rf'{{"ok": true, "csv": "user,password\nbob,{P}\nal,⟦other9Word⟧"}}',
    "name,ssn,cvv,zip\nAl,⟦219099999⟧,⟦737⟧,94110",
]
COMMANDS = [
    f"curl -s -u admin:{P} https://api.example.com/v1",
    f"curl https://example.com \\\n  --user 'admin:{P}'",
    f"mysql -u root -p{P} -h db1",
    f"sshpass -p '{P}' ssh bob@db1",
    f"docker login -u bob -p {P} registry.example.com",
    f"redis-cli -h cache -a {P} ping",
    f"sqlcmd -U sa -P {P}",
    f"htpasswd -bc users bob {P}",
    f"deploy --db-password {P} --verbose",
    "deploy --password ⟦swordfish⟧ --verbose",
    f"deploy --token={K}",
    f"openssl rsa -passin pass:{P}",
    f"machine example.com login bob password {P}",
    f"redis://:{P}@cache:6379",
    f"⟦{PEM}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,3F\n\n{BODY}\n{END}⟧ ok",
    f"1\t⟦{PEM}\n2\t{BODY}\n3\t{END}⟧",
    f"⟦{PEM}\n{BODY}⟧\nThen refund ORD-1001.",
]
PROSE = [
    f"the password I use for the portal is {P}.",
    f"My password's {P}",
    f"I changed my password to {P} yesterday.",
    f"The password has been reset to {P}",
    f"Password for bob@example.com: {P}",
    f"Use {P} as the password.",
    f"My username and password are bob and {P}",
    f"credentials: bob / {P}",
    f"wifi password - {P}",
    "My password is ⟦swordfish⟧ and it does not work.",
    "The passphrase is ⟦orange tulip river⟧.",
    f"Das Datenbankpasswort lautet {P}.",
    f"Mi contraseña de correo es {P}",
    f"Mon mot de passe est « {P} »",
    f"Minha senha é {P}",
    f"La mia password è {P}",
    f"Mijn wachtwoord is {P}",
    f"Мой пароль {P}",
    "Пароль: ⟦Зима2031⟧",
    f"They gave their password ({P}) and left.",
    f"密码：{P}，谢谢",
    f"パスワードは{P}です",
    f"비밀번호는 {P}입니다",
]
NUMBERS = [
    "Charge ⟦4111111111111111⟧ please.",
    "Use ⟦5555 5555 5555 4444⟧ for order 4471.",
    "⟦3782-822463-10005⟧",
    "⟦4242424242424242⟧ 12/29 ⟦737⟧",
    "My card number is ⟦4111 1111 1111 1112⟧, CVV ⟦737⟧.",
    '{"payment_method_id": "⟦4111111111111111⟧", "cvc": ⟦737⟧, "pin": "⟦0042⟧"}',
    "The security code on the back is ⟦737⟧",
    "the code on the back is ⟦737⟧",
    "cvv2=⟦7373⟧",
    "My PIN is ⟦4821⟧.",
    "⟦482913⟧ is your verification code.",
    "The one-time code is ⟦482 913⟧",
    "2FA code: ⟦482913⟧",
    "The code you sent me is ⟦482913⟧",
    '{"backup_codes": ["⟦a1b2-c3d4⟧", "⟦e5f6-a7b8⟧"]}',
    "验证码是⟦482913⟧",
    '{"security_answer": "⟦New York⟧"}',
    "My mother's maiden name is ⟦Okafor⟧.",
    "It is ⟦219-09-9999⟧.",
    "My social security number is ⟦219 09 9999⟧ and I live in Ohio.",
    "SSN ⟦219099999⟧",
    "passport_number: ⟦X1234567⟧",
    "My National Insurance number is ⟦QQ 12 34 56 C⟧.",
    "Aadhaar: ⟦2341 2341 2346⟧",
    "Sou eu, ⟦390.533.447-05⟧.",
    "Soy yo, ⟦54362315K⟧.",
    "我是⟦360426199101010071⟧。",
    "Sono ⟦RCCMNL83S18D969H⟧",
]
HARMLESS = [
    "I forgot my password yesterday",
    "I forgot my password and my order is ORD-1001.",
    "The password is case-sensitive.",
    "The password is stored in vault7.",
    "My password was compromised.",
    "Send the password to bob7@example.com",
    "Password: must have 12 characters",
    "Password reset: TCK-1001",
    "Mein Passwort ist abgelaufen.",
    "La contraseña es incorrecta.",
    '{"password": "Password is too short", "password_min_length": 12}',
    '{"password_reset_id": "a81f07c2d41f", "password_changed_at": "2031-01-05"}',
    '{"required": ["password", "email"], "password": null}',
    "DB_PASSWORD=${DB_PASSWORD}",
    "DB_PASSWORD=$DB_PASSWORD",
    "DB_PASSWORD_FILE=/run/secrets/db1",
    "If I pass `localhost:8000` it fails.",
    "    pass\n\n@mock.patch2\n",
    "const hasApiKey = restoredModel",
    "Client(\n    api_key=override.api_key,\n    refresh_token=previous_refresh,\n)",
    'ENV_API_KEY = "BILLING_API_KEY"',
    f'MARKER = "{PEM}"',
    "mongodb://%s:%s@db1",
    "PWD=/home/bob7/shop",
    "password=[secret], user=bob7x9",
    "connect(user=user, password=db_password)",
    "password = request.form['password']",
    'name = input("Password: ") or "bob7x9"',
    "if not password:\n    return\n",
    "def connect(\n    user, password,\n    host, timeout,\n):",
    "password:\n  type: string",
    "- name: DB_PASSWORD\n  valueFrom: vault\n- name: HOST\n  value: db1prod7",
    "| Field | Type |\n|---|---|\n| password | string |\n| email | address |",
    "primary_key=d41f07c2d41f07c2d41f07c2",
    "SORT_KEY=d41f07c2d41f07c2d41f07c2",
    "IDEMPOTENCY_KEY=d41f07c2d41f07c2d41f07c2",
    '{"key": "PROJ-1234", "customer_key": "d41f07c2d41f07c2"}',
    '{"max_tokens": 4096, "token_count": 123456789, "tokenizer": "cl100k_base"}',
    '{"nextPageToken": "d41f07c2d41f07c2", "api_key_id": "d41f07c2d41f07c2"}',
    'secret "mongodb-tls-2031-backup" not found',
    "secretName: shop-tls-2",
    "boarding pass: BP12345A, passenger: bob7x9a, bypass=a1b2c3",
    "shipping: 4821, pin 13, PIN code 560001",
    "confirmation code: QX7P2M, error code 4821, zip code 94110",
    "docker run -u 1000:1000 mysql -p 3306:3306",
    "mysql -u root -p shop7db",
    "mkdir -p build7 && ssh -p 2222 db1",
    "Order 4111111111111111 has tracking number 5555 5555 5555 4444.",
    '{"item_id": "4111111111111111", "orderId": 4242424242424242}',
    "Sizes: 4111111111111112, 1111111111111117, 0.4111111111111111",
    "9400 4111 1111 1111 1111 00",
    "gift_card_7711863 and credit_card_9513926 end in 4242; card 1234",
    "Call 415-555-0132, +1 415 555 0132 or +4915112345678.",
    "Part number 219-09-9999, due 2031-01-05",
    "Returns the file identified by path.",
    "The user is identified by `email`.",
    "    self.password = entry",
    "    user, password = pair",
    "connect(passphrase=passphrase)",
    "password: _PasswordType | None",
    "private_key = rsa.generate_key(exponent=65537, size=2048)",
    "password = to_bytes(auth[1], name)",
    "password = data.parameter.db2.value",
    'digest("password", rounds=64)',
    'variable "db_password" {\n  type = string\n}\nvariable "zone" {\n  default = "west2a"\n}',
    "password: boolean",
    "connect(passwords=passwords, redis_keys=redis_keys)",
    "the first pass (run_id=a7b8c9)",
    "password_hasher: argon2id",
    "PWD=/testbed",
    "PWD=C:\\Users\\bob7",
    "password: secrets/db1.txt",
    "/etc/passwd:root:x:0:0",
    "Pin: 5a3f9c1",
    "トークン: 128000",
    "Пароль: неверный",
    "hf_hub_download_v2_compat in ASIA-PACIFIC-REGION-01",
    "My passport is valid until 2031-01-05; passport: 05/01/2031",
]


def mark(text):
    for start, end, _ in reversed(find_secrets(text)):
        text = f"{text[:start]}⟦{text[start:end]}⟧{text[end:]}"
    return text


def unmark(text):
    return re.sub("[⟦⟧]", "", text)


EXAMPLES = [*ASSIGNED, *PLACED, *COMMANDS, *PROSE, *NUMBERS, *HARMLESS]


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_secrets_are_found_and_nothing_else(example):
    assert mark(unmark(example)) == example


def test_a_long_repetitive_text_gives_the_same():
    log = "".join(f"10:00:{n % 60:02d} INFO batch {n} done\n" for n in range(300))
    for example in EXAMPLES:
        assert mark(f"{log}\n{unmark(example)}\n\n{log}") == f"{log}\n{example}\n\n{log}"


@pytest.mark.parametrize(
    ("harmless", "example"),
    [
        (f"ya28.{unmark(K)}", f"⟦ya29.{unmark(K)}⟧"),
        ("4111111111111112", "⟦4111111111111111⟧"),
        (f"curl {'-H x ' * 70}-u bob:$PW", f"curl {'-H x ' * 70}-u bob:{P}"),
    ],
)
def test_a_harmless_place_does_not_hide_a_secret_in_a_similar_one(harmless, example):
    gap = f"\n{'. ' * 300}\n"
    text = f"{gap}{harmless}{gap}{example}{gap}"

    assert mark(unmark(text)) == text


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        ("What is your password?", P),
        ("Please enter your password.", "⟦swordfish⟧"),
        ("Thanks. Could you give me the PIN?", "Sure, it's ⟦4821⟧."),
        ("I have texted you. What is the verification code?", "⟦482913⟧"),
        ("And the CVV?", "⟦737⟧"),
        ("Your security question: where were you born?", "⟦New York⟧"),
        ("Wie lautet Ihr Passwort?", P),
        ("What is your password?", "I forgot it."),
        ("Shall I reset your password?", "Absolutely"),
        ("Do you know your password?", "Nope"),
        ("May I have your password?", "⟦swordfish⟧"),
        ("Can I commit the password fix?", "commit"),
        ("Is the API key set?", "staging2031"),
        ("I added the security question flow. Next come the tests.", "Looks great"),
        ("For which account do you need a password?", "bob7x9a"),
        ("Your PIN is changed. What is the order number?", "4821"),
    ],
)
def test_a_reply_is_a_secret_if_one_was_asked_for(asked, reply):
    found = find_answer(asked, text := unmark(reply))

    assert ([text[found.start : found.end]] if found else []) == re.findall("⟦(.*)⟧", reply)


PIECES = sorted({piece for one in EXAMPLES for piece in re.findall(r"\w+|\W", unmark(one))})


@given(st.lists(st.sampled_from([*PIECES, *map(unmark, EXAMPLES), "İ", "\ud800"]), max_size=30))
def test_the_spans_are_in_order_and_within_the_text(pieces):
    text, position = "".join(pieces), 0
    for start, end, _ in find_secrets(text):
        assert position <= start < end <= len(text)
        position = end
