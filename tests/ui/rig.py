"""Invented conversations for the page, and plain requests to it."""

import http.client
import json
from urllib.parse import urlencode, urlsplit

BEGAN = 1_767_268_800  # Noon on 1 January 2026, UTC


def chat(id, *texts, **fields):
    """The texts are the user's and the model's in turn."""
    roles = ("user", "model")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
    return {"id": id, "title": id, "source": "invented", "created_at": BEGAN, "messages": messages} | fields


class Port:
    """The page's port, as a program that is no browser meets it."""

    def __init__(self, cryo):
        self.link = cryo.ok("ui", "--no-open").strip()
        url = urlsplit(self.link)
        self.number, self.ticket, self.key = url.port, url.fragment.removeprefix("ticket="), None
        self.origin = f"http://{url.netloc}"

    def sign_in(self):
        self.key = json.loads(self.ask("POST", "/do/sign-in", self.ticket).text)
        return self

    def ask(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.number, timeout=60)
        signed = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            connection.request(method, path, body, signed | headers)
            answer = connection.getresponse()
            answer.text = answer.read().decode(errors="replace")
            return answer
        finally:
            connection.close()

    def data(self, path, **fields):
        answer = self.ask("GET", f"{path}?{urlencode(fields | {'format': 'json'})}")
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def do(self, action, **fields):
        return self.ask("POST", f"/do/{action}", urlencode(fields, doseq=True))
