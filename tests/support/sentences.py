"""Random sentences in several scripts. Their words mean nothing, since no rule may go by them."""

from typing import NamedTuple


class Script(NamedTuple):
    words: list[str]
    space: str
    ends: str


SCRIPTS = {
    "Latin": Script(["I", "will", "not", "send", "and", "Then", "today", "or", "3rd", "Über", "ça"], " ", ".?!"),
    "Cyrillic": Script(["Я", "не", "буду", "отправлять", "Это", "сегодня"], " ", ".?!"),
    "Greek": Script(["Δεν", "θα", "στείλω", "αυτό", "σήμερα"], " ", ".!"),
    "Arabic": Script(["لن", "أرسل", "هذا", "اليوم", "لأنه"], " ", ".؟"),
    "Hebrew": Script(["לא", "אשלח", "את", "זה", "היום"], " ", ".?"),
    "Devanagari": Script(["मैं", "यह", "नहीं", "भेजूँगा", "आज"], " ", "।?"),
    "Thai": Script(["ฉัน", "จะ", "ไม่", "ส่ง", "วันนี้"], "", "?!"),
    "Chinese": Script(["我", "不会", "发送", "这个", "今天"], "", "。？！"),
    "Japanese": Script(["私は", "これを", "送信", "しません", "データ"], "", "。？"),
    "Korean": Script(["나는", "이것을", "보내지", "않습니다"], " ", ".?"),
}


def words(random, script):
    return script.space.join(random.choices(script.words, k=random.randint(1, 4)))


def sentence(random, script):
    return words(random, script) + random.choice(script.ends)
