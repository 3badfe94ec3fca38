"""Words are found in any script, on a gateway and on the hub alike."""

import unicodedata

from grainwire import SpatioTemporalMemory, Store
from grainwire.memory.reader import MemoryReader
from support.memories import fact

# A text, what finds it and no other, and what must not find it.
TEXTS = [
    ("보일러 온도가 높다", ["온도", "보일러 온도", unicodedata.normalize("NFD", "온도")], ["오도"]),
    ("Горячий котёл", ["горячий", "ГОРЯЧИЙ котел"], ["горячии"]),
    ("η θερμοκρασία του νερού", ["θερμοκρασία", "ΘΕΡΜΟΚΡΑΣΙΑ"], ["θερμο"]),
    ("ポンプが止まった", ["ポンプ", "ﾎﾟﾝﾌﾟ"], ["ボンブ", "ランプ"]),
    ("ﾊﾞﾙﾌﾞ ＰＴ１００", ["バルブ", "pt100"], ["パルプ"]),
    ("灭火器和USB线在门旁边", ["灭火器", "usb", "门"], ["火灭"]),
    ("อุณหภูมิน้ำสูง", ["อุณหภูมิ", "น้ำ"], ["นำ"]),
    ("पानी का तापमान", ["तापमान", "पानी"], ["पान", "पीना"]),
    ("دَرَجَة الحَرارة", ["درجة", "الحَرارة"], ["درج"]),
    ("Nhiệt độ nước", ["nhiệt độ", "nhiet do"], []),
    ("Große Straße", ["straße", "STRASSE"], ["strase"]),
    ("Schweizer Masse", ["Maße"], []),
    ("İzmir ışık", ["İzmir", "izmir", "IŞIK", "ışık"], []),
    ("12 µg of café dust", ["µg", "μg", "cafe"], []),
]
# A memory, questions that lead to it, and one about a thing that was never seen.
SEEN = [
    ("灭火器", ["灭火器在哪里", "请问灭火器放在什么地方？"], "火车在哪里"),
    ("红色的椅子", ["红椅子在哪儿"], "桌子在哪里"),
    (
        "ポンプが壁の近くにある",
        ["ポンプはどこですか", "ポンプの場所を教えて"],
        "ランプはどこですか",
    ),
    ("机の上のめがね", ["めがねはどこ？"], "かぎはどこ？"),
    ("소화기가 문 옆에 있다", ["소화기는 어디에 있어요?"], "전화는 어디에 있어요?"),
    ("ถังดับเพลิงข้างประตู", ["ถังดับเพลิงอยู่ที่ไหน"], "ปลิงทะเลอยู่ที่ไหน"),
    ("កៅអីក្រហមជិតទ្វារ", ["ទ្វារនៅឯណា"], "ឡាននៅឯណា"),
    ("красный огнетушитель, жёлтый", ["Где огнетушитель?", "желтый"], "где насос"),
    ("ο πυροσβεστήρας", ["Πού είναι ο πυροσβεστήρας;", "ΠΥΡΟΣΒΕΣΤΗΡΑΣ"], "πού είναι η αντλία"),
    ("लाल कुर्सी", ["कुर्सी कहाँ है"], "किताब कहाँ है"),
    ("مضخة الماء", ["أين مضخة الماء؟"], "أين الكرسي"),
    ("bình chữa cháy", ["bình chữa cháy ở đâu"], "máy bơm ở đâu"),
    ("Gießkanne", ["Wo ist Gießkanne?", "GIESSKANNE"], "wo ist der Eimer"),
    ("İtfaiye dolabı", ["İtfaiye nerede", "DOLABI İTFAİYE"], "pompa nerede"),
]


def test_the_store_finds_words_in_any_script(fleet, north):
    for text, _, _ in TEXTS:
        north.store.put(fact(object=text))
        north.store.put(fact(object=text, user_id="alice"))
    north.sync()
    with Store(fleet.url) as hub:
        for store in (north.store, hub):
            for text, finding, missing in TEXTS:
                for words in finding:
                    found = store.search(words)
                    hits = [(r["grain"]["object"], r["matched_fields"]) for r in found["results"]]
                    assert (hits, found["total"]) == ([(text, ["object"])] * 2, 2), words
                for words in missing:
                    assert store.search(words)["total"] == 0, words
            first = store.search("온도", limit=1)
            (second,) = store.search("온도", cursor=first["next_cursor"])["results"]
            assert second["grain"]["user_id"] == "alice"
            assert store.search("온도", namespace="other")["total"] == 0


def test_the_memory_answers_questions_in_any_script(fleet, north):
    with SpatioTemporalMemory(north.data) as memory:
        for number, (text, _, _) in enumerate(SEEN):
            memory.add(text, x=10 * number, y=0)
        memory.add_entity("Θερμοστάτης", 5, 5)
    north.sync()
    for place in (north.data, fleet.url):
        with MemoryReader(place) as memory:
            for number, (text, questions, unseen) in enumerate(SEEN):
                for question in questions:
                    answer = memory.locate(question)
                    assert f"Location: ({10 * number}.0" in answer, question
                    assert "Another" not in answer, question
                    assert text in memory.semantic_search(question, n_results=1), question
                assert "Could not locate" in memory.locate(unseen), unseen
            assert "Θερμοστάτης" in memory.entity_query(name="ΘΕΡΜΟΣΤΑΤΗΣ")
