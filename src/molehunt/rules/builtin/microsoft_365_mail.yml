title: Inbox rule forwards to an outsider
name: m365-inbox-rule-forwards
level: critical
tags: [attack.t1114.003]
logsource: {product: m365, service: exchange}
detection:
  selection:
    Operation: [New-InboxRule, Set-InboxRule, UpdateInboxRules]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: set an inbox rule that forwards mail containing {keywords} to {destination}
  fields:
    keywords: [Parameters.SubjectOrBodyContainsWords, Parameters.SubjectContainsWords, Parameters.BodyContainsWords]
    destination: molehunt.to
  defaults: {keywords: any text}
  observables: {destination: email}
  external: destination
  next_step: Ask the mailbox's owner whether they know the destination, remove the forwarding, and
    trace what it sent.
---
title: Mailbox forwards to an outsider
name: m365-mailbox-forwards
level: critical
tags: [attack.t1114.003]
logsource: {product: m365, service: exchange}
detection:
  selection: {Operation: Set-Mailbox}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: forwarded all mail of {item} to {destination}
  fields:
    item: [Parameters.Identity, ObjectId]
    destination: molehunt.to
  observables: {item: resource, destination: email}
  persons: [item]
  external: destination
  next_step: Ask the mailbox's owner whether they know the destination, remove the forwarding, and
    trace what it sent.
---
title: Transport or journal rule copies to an outsider
name: m365-transport-rule-copies
level: critical
tags: [attack.t1114.003]
logsource: {product: m365, service: exchange}
detection:
  selection:
    Operation: [New-TransportRule, Set-TransportRule, New-JournalRule, Set-JournalRule]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: set a tenant-wide rule that copies mail containing {keywords} to {destination}
  fields:
    keywords: [Parameters.SubjectOrBodyContainsWords, Parameters.SubjectContainsWords, Parameters.BodyContainsWords]
    destination: molehunt.to
  defaults: {keywords: any text}
  observables: {destination: email}
  external: destination
  next_step: Ask the mailbox's owner whether they know the destination, remove the forwarding, and
    trace what it sent.
---
title: Transport rule copies, redirects or deletes mail
name: m365-transport-rule-intercepts
level: high
tags: [attack.t1114.003]
logsource: {product: m365, service: exchange}
detection:
  cmdlet:
    Operation: [New-TransportRule, Set-TransportRule]
  action:
    - {Parameters.BlindCopyTo|re: \w}
    - {Parameters.RedirectMessageTo|re: \w}
    - {Parameters.DeleteMessage: 'True'}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: cmdlet and action and not failed
molehunt:
  reason: set the tenant-wide rule {name}, which copies, redirects or deletes mail containing {keywords}
  fields:
    name: [Parameters.Name, Parameters.Identity, OperationProperties.RuleName]
    keywords: [Parameters.SubjectOrBodyContainsWords, Parameters.SubjectContainsWords, Parameters.BodyContainsWords]
  defaults: {name: (unnamed), keywords: any text}
  next_step: Ask the mailbox's owner whether they know the destination, remove the forwarding, and
    trace what it sent.
---
title: Inbox rule hides mail about payments or security
name: m365-inbox-rule-conceals
level: critical
tags: [attack.t1564.008]
logsource: {product: m365, service: exchange}
detection:
  cmdlet:
    Operation: [New-InboxRule, Set-InboxRule]
  hides:
    - {Parameters.DeleteMessage: 'True'}
    - {Parameters.SoftDeleteMessage: 'True'}
    - Parameters.MoveToFolder|re: (?i)(^|\\)(RSS|Conversation History|Deleted Items|Junk|Notes|Archive$)
  suspicious:
    - Parameters.SubjectOrBodyContainsWords|re: (?i)invoice|payment|\bwire\b|\bbank|remittance|payroll|direct
        deposit|password|phish|hack|fraud|suspicious|compromis|undeliver|security alert
    - Parameters.SubjectContainsWords|re: (?i)invoice|payment|\bwire\b|\bbank|remittance|payroll|direct
        deposit|password|phish|hack|fraud|suspicious|compromis|undeliver|security alert
    - Parameters.BodyContainsWords|re: (?i)invoice|payment|\bwire\b|\bbank|remittance|payroll|direct
        deposit|password|phish|hack|fraud|suspicious|compromis|undeliver|security alert
    - {Parameters.Name|re: ^\W+$}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: cmdlet and hides and suspicious and not failed
molehunt:
  reason: set the inbox rule "{name}", which moves mail containing {keywords} to {folder}
  fields:
    name: [Parameters.Name, Parameters.Identity, OperationProperties.RuleName]
    keywords: [Parameters.SubjectOrBodyContainsWords, Parameters.SubjectContainsWords, Parameters.BodyContainsWords]
    folder: Parameters.MoveToFolder
  defaults:
    name: (unnamed)
    keywords: any text
    folder: Deleted Items
  next_step: Read the hidden messages, look for payment requests sent from the mailbox, and review
    its sign-ins.
---
title: Inbox rule hides mail from every sender
name: m365-inbox-rule-hides
level: high
tags: [attack.t1564.008]
logsource: {product: m365, service: exchange}
detection:
  cmdlet:
    Operation: [New-InboxRule, Set-InboxRule]
  hides:
    - {Parameters.DeleteMessage: 'True'}
    - {Parameters.SoftDeleteMessage: 'True'}
    - Parameters.MoveToFolder|re: (?i)(^|\\)(RSS|Conversation History|Deleted Items|Junk|Notes|Archive$)
  sender:
    - {Parameters.From|re: \w}
    - {Parameters.FromAddressContainsWords|re: \w}
    - {Parameters.SentTo|re: \w}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: cmdlet and hides and not sender and not failed
molehunt:
  reason: set the inbox rule "{name}", which moves mail containing {keywords} from any sender to {folder}
  fields:
    name: [Parameters.Name, Parameters.Identity, OperationProperties.RuleName]
    keywords: [Parameters.SubjectOrBodyContainsWords, Parameters.SubjectContainsWords, Parameters.BodyContainsWords]
    folder: Parameters.MoveToFolder
  defaults:
    name: (unnamed)
    keywords: any text
    folder: Deleted Items
  next_step: Read the hidden messages, look for payment requests sent from the mailbox, and review
    its sign-ins.
---
title: Outlook rule deletes mail about payments or security
name: m365-outlook-rule-conceals
level: high
tags: [attack.t1564.008]
logsource: {product: m365, service: exchange}
detection:
  selection:
    Operation: UpdateInboxRules
    OperationProperties.RuleActions|contains: Delete
    OperationProperties.RuleCondition|re: (?i)invoice|payment|\bwire\b|\bbank|remittance|payroll|direct
      deposit|password|phish|hack|fraud|suspicious|compromis|undeliver|security alert
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: set the Outlook rule "{name}", which deletes mail about payments or security
  fields:
    name: [Parameters.Name, Parameters.Identity, OperationProperties.RuleName]
  defaults: {name: (unnamed)}
  next_step: Read the hidden messages, look for payment requests sent from the mailbox, and review
    its sign-ins.
---
title: Mail purged by a search
name: m365-mail-purged-by-search
level: high
tags: [attack.t1070.008]
logsource: {product: m365, service: securitycompliancecenter}
detection:
  portal: {Operation: SearchResultsPurged}
  cmdlet:
    Operation: [New-ComplianceSearchAction, Search-Mailbox]
    Parameters|contains: [Purge, DeleteContent]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: (portal or cmdlet) and not failed
molehunt:
  reason: purged the mail that the search {item} found
  fields:
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  persons: [item]
  next_step: Recover the items while they are retained, and ask why they were removed.
---
title: One record of "Mail purged in bulk"
name: m365-mail-purged-record
level: informational
logsource: {product: m365, service: exchange}
detection:
  selection: {Operation: HardDelete}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
---
title: Mail purged in bulk
name: m365-mail-purged
level: high
tags: [attack.t1070.008]
correlation:
  type: event_count
  rules: [m365-mail-purged-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 100}
molehunt:
  reason: permanently deleted mail {times} in the mailbox of {owner}
  fields: {owner: MailboxOwnerUPN}
  observables: {owner: user}
  next_step: Recover the items while they are retained, and ask why they were removed.
---
title: One record of "Another user's mailbox read in bulk"
name: m365-other-mailbox-read-record
level: informational
logsource: {product: m365, service: exchange}
detection:
  access:
    Operation: [MailItemsAccessed, MessageBind, FolderBind]
    LogonType: [1, 2, Admin, Delegate]
  own: {MailboxOwnerUPN|fieldref: UserId}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: access and not own and not failed
---
title: Another user's mailbox read in bulk
name: m365-other-mailbox-read
level: high
tags: [attack.t1114.002]
correlation:
  type: event_count
  rules: [m365-other-mailbox-read-record]
  group-by: [molehunt.user, MailboxOwnerUPN]
  timespan: 1d
  condition: {gte: 20}
molehunt:
  reason: read the mailbox of {owner} {times} as a delegate or an administrator
  fields: {owner: MailboxOwnerUPN}
  observables: {owner: user}
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: Access to another mailbox granted to oneself
name: m365-mailbox-self-delegated
level: critical
tags: [attack.t1098.002]
logsource: {product: m365, service: exchange}
detection:
  cmdlet:
    Operation: [Add-MailboxPermission, Add-RecipientPermission, Add-MailboxFolderPermission]
  grantee:
    - {Parameters.User|fieldref: UserId}
    - {Parameters.Trustee|fieldref: UserId}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: cmdlet and grantee and not failed
molehunt:
  reason: granted themselves {rights} on the mailbox {item}
  fields:
    rights: Parameters.AccessRights
    item: [Parameters.Identity, ObjectId]
  defaults: {rights: permissions, item: of an unnamed owner}
  observables: {item: resource}
  persons: [item]
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: Full access or send-as granted on a mailbox
name: m365-mailbox-delegated
level: high
tags: [attack.t1098.002]
logsource: {product: m365, service: exchange}
detection:
  selection:
    Operation: [Add-MailboxPermission, Add-RecipientPermission]
    Parameters.AccessRights|contains: [FullAccess, SendAs]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: granted {grantee} {rights} on the mailbox {item}
  fields:
    grantee: [Parameters.User, Parameters.Trustee, Parameters.GrantSendOnBehalfTo]
    rights: Parameters.AccessRights
    item: [Parameters.Identity, ObjectId]
  observables: {grantee: user, item: resource}
  persons: [item]
  administrative: true
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: Mail folder opened to every user
name: m365-mail-folder-opened
level: high
tags: [attack.t1098.002]
logsource: {product: m365, service: exchange}
detection:
  grant:
    Operation: [Add-MailboxFolderPermission, Set-MailboxFolderPermission]
    Parameters.User: [Default, Anonymous]
    Parameters.AccessRights|contains: [Owner, Editor, Author, Reviewer, ReadItems]
  calendar: {Parameters.Identity|contains: Calendar}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: grant and not calendar and not failed
molehunt:
  reason: granted every user {rights} on the mail folder {item}
  fields:
    rights: Parameters.AccessRights
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  persons: [item]
  next_step: Ask the owner whether the access was agreed, and list what was read.
---
title: eDiscovery results or a mailbox exported
name: m365-ediscovery-export
level: high
tags: [attack.t1114.002]
logsource: {product: m365, service: securitycompliancecenter}
detection:
  portal:
    Operation: [SearchExported, SearchExportDownloaded, PurviewSearchExportJobSubmitted, ReviewSetExportJobSubmitted,
      New-MailboxExportRequest]
  cmdlet:
    Operation: New-ComplianceSearchAction
    Parameters|contains: Export
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: (portal or cmdlet) and not failed
molehunt:
  reason: exported the results of the eDiscovery search {item}
  fields:
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  persons: [item]
  next_step: Find the request that authorised the export, and check its scope and where the result
    went.
